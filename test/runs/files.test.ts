import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { call, folder, lastOf, serve } from '../support/harness.js';

const read = call('read_file', { path: 'crew.txt' });
const write = (content) => call('write_file', { path: './crew.txt', content });
/** A script in which a reply may be a function of its request. */
const inTurn = (replies) => (request, n) =>
  typeof replies[n] === 'function' ? replies[n](request) : replies[n];
const toolSteps = ({ steps }) => steps.filter(({ kind }) => kind === 'tool');
const offered = ({ requests }) =>
  Object.fromEntries(requests[0].tools.map(({ function: tool }) => [tool.name, tool]));

function crew() {
  const root = folder({ 'crew.txt': 'skipper\n' });
  const path = join(root, 'crew.txt');
  /** A reply before which a person adds a line. */
  const afterAdding = (line, reply) => () => (appendFileSync(path, line), reply);
  return {
    tools: { files: { root, write: true }, shell: true },
    afterAdding,
    text: () => readFileSync(path, 'utf8'),
  };
}

test('a write never overwrites in silence what the model has not seen', async () => {
  const { tools, afterAdding, text } = crew();
  const { run } = await serve(
    inTurn([
      read,
      afterAdding('cook\n', write('skipper\nmate\n')),
      call('edit_file', { path: 'crew.txt', old: 'skipper', new: 'captain' }),
      write('captain\nmate\n'),
      read,
      // The file is as an attempt that a crash cut short would have left it.
      afterAdding('mate\n', write('captain\ncook\nmate\n')),
      call('run_command', { command: 'echo cat >> crew.txt' }),
      write('captain\ncook\n'),
      'Done.',
    ]),
    { tools },
  );
  const steps = toolSteps(await run());
  expect(steps.map(({ status }) => status).join()).toBe('ok,error,ok,error,ok,ok,ok,ok');
  expect(steps[1].result).toContain('read it again');
  expect(steps[5].result).toBe('{"path":"crew.txt","bytes":18}');
  expect(steps[7].result).toContain('perhaps by your own command');
  expect(text()).toBe('captain\ncook\n');
});

test('a capable model reads plain text, with the hints of a memory that knows the recorded result', async () => {
  const next = (request) =>
    call('read_output', { id: /id "(\w+)"/.exec(lastOf(request))?.[1], pattern: '^5000$' });
  const missing = call('run_command', { command: 'no-such-program' });
  const { run, model } = await serve(
    inTurn([read, call('run_command', { command: 'seq 9999' }), next, missing, 'Done.']),
    { tools: crew().tools, memory: true },
  );
  const steps = toolSteps(await run());
  const results = model.requests.slice(1).map(lastOf);
  expect(results[1].slice(-200)).toContain('read_output');
  expect([results[0], results[2]]).toEqual(['1\tskipper', '5000\t5000']);
  expect(steps[0].result).toBe('{"content":"skipper\\n"}');
  expect(results[3]).toMatch(/^Error: Exit code 127.\n\[stderr\]\n.*not found/);
  expect(results[3]).toContain(steps[3].mistake.hint);
  expect(steps[3].result).toContain('"returncode":127');
  expect(offered(model).run_command.description).toMatch(/after 120 seconds.*up to 1800/);
});

test('a small model gets short descriptions, JSON and the lower limits', async () => {
  const script = [read, call('run_command', { command: 'sleep 9', timeout: 0.05 }), 'Done.'];
  const { run, model } = await serve(script, {
    tools: crew().tools,
    model: { small: true },
    aids: { planFirst: false },
  });
  await run();
  expect(model.requests.slice(1).map(lastOf)).toEqual([
    '{"content":"skipper\\n"}',
    expect.stringContaining('timeout can be up to 120."}'),
  ]);
  expect(offered(model).run_command.description).toBe('Run a shell command in the workspace.');
  expect(JSON.stringify(offered(model))).not.toMatch(/read_output|replace_all/);
});
