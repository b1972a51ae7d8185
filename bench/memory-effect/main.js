// Does memory spare the local model failed calls? Run it with no endpoint set: node bench/memory-effect/main.js
import { fileURLToPath } from 'node:url';
import { connect, loadAgent } from '../../dist/src/index.js';
import { startWorker } from '../../dist/src/worker/index.js';

const DAYS = ['Monday', 'Tuesday', 'Wednesday', 'Thursday', 'Friday', 'Saturday', 'Sunday'];
const FIRST = 'When is the library open on Monday?';
const TASKS = DAYS.flatMap((day, index) => [
  `When is the ${['bakery', 'chemist', 'florist'][index % 3]} open on ${day}?`,
  `I want to visit the ${['butcher', 'bookshop'][index % 2]} on ${day}. What are its hours?`,
]);
const ARMS = {
  'No memory': { memory: false },
  'Memory, learning by itself': { memory: true },
  "Memory, with an operator's fix": {
    memory: true,
    fix: 'Write day as three capital letters, such as MON or TUE',
  },
};

const perdure = await connect();
const cwd = fileURLToPath(new URL('.', import.meta.url));

async function measure([arm, { memory, fix }], index) {
  const file = {
    name: `shops-${Date.now()}-${index}`,
    model: { provider: 'local', name: 'SmolLM3-3B-Q8_0', maxConcurrent: 3 },
    tools: { modules: ['tools.mjs'] },
    options: { maxIterations: 3 },
    memory,
  };
  const agent = await loadAgent(file, { cwd });
  const worker = await startWorker(perdure, { agents: [agent] });
  const run = async (task) => perdure.inspect((await perdure.wait(await perdure.start({ agent, task }))).id);

  if (memory) await run(FIRST);
  const store = perdure.memory(agent.name);
  if (fix) await store.fix((await store.list()).mistakes[0].signature, fix);
  const runs = [];
  for (const task of TASKS) runs.push(await run(task));
  await worker.stop();

  const statuses = runs.map(({ steps }) =>
    steps.filter(({ kind }) => kind === 'tool').map(({ status }) => status),
  );
  const share = (test) => `${statuses.filter(test).length} of ${runs.length}`;
  const failed = statuses.flat().filter((status) => status === 'error').length;
  const calls = runs.reduce((sum, { usage }) => sum + usage.modelCalls, 0);
  return `| ${arm} | ${share(([first]) => first === 'error')} | ${failed} | ${share((all) => all.includes('ok'))} | ${calls} |`;
}

const rows = await Promise.all(Object.entries(ARMS).map(measure));
console.log(
  '| Arm | First call failed | Failed calls | Got the hours | Model calls |\n| --- | --- | --- | --- | --- |',
);
console.log(rows.join('\n'));
await perdure.close();
