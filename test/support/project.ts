// A user's folder for tests of the built command: an agent file, a tool module, and a scripted endpoint.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { cli, folder, scripted, unique } from './harness.js';

/** Each tool logs its call. With `hang`, the first call with that key never returns. */
const TOOLS = `
  import { appendFileSync, readFileSync } from 'node:fs';
  const log = new URL('calls.log', import.meta.url);
  export default ['read', 'idempotent', 'unsafe'].map((effect) => ({
    name: effect, description: effect, effect, input: { type: 'object' },
    async run({ hang, size = 0, fail }, { idempotencyKey }) {
      const again = readFileSync(log, 'utf8').includes(' ' + idempotencyKey + '\\n');
      appendFileSync(log, effect + ' ' + idempotencyKey + '\\n');
      if (hang && !again) await new Promise(() => {});
      if (fail) throw new Error(fail);
      return 'done'.padEnd(size, ' word');
    },
  }));`;

export async function project(script, file = {}, { env: shared = {}, ...modelOptions } = {}) {
  const model = await scripted(script, modelOptions);
  const agent = {
    name: unique('agent'),
    memory: false,
    ...file,
    model: { baseUrl: model.url, name: 'scripted', ...file.model },
    tools: { modules: ['tools.mjs'], ...file.tools },
  };
  const cwd = folder({ 'agent.json': agent, 'tools.mjs': TOOLS, 'calls.log': '' });
  const id = unique('run');
  return {
    id,
    cwd,
    model,
    name: agent.name,
    calls: () => readFileSync(join(cwd, 'calls.log'), 'utf8').split('\n').filter(Boolean),
    run: (args = [], env = {}) =>
      cli(['run', 'Do the task.', '-a', 'agent.json', '--id', id, ...args], {
        cwd,
        env: { ...shared, ...env },
      }),
    /** Another command on this run, from another folder. */
    on: (command, args = [], env = {}) => cli([command, id, ...args], { env: { ...shared, ...env } }),
  };
}

export async function kill(running) {
  running.child.kill('SIGKILL');
  await running;
}
