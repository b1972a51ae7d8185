// A worker of release 1, to be killed. It takes that build's folder, and pairs of an agent file and a
// length of history at which to roll over, which no command can set.
const [root, agents] = JSON.parse(process.argv[2]);
const load = (path) => import(`${root}/dist/src/${path}.js`);
const { connect, loadAgent } = await load('index');
const { equip } = await load('worker/equipment');
const { createLogger } = await load('worker/logger');
const { runWorkers } = await load('worker/workers');

const perdure = await connect();
for (const [file, rollOverAt] of agents) {
  const agent = await loadAgent(file);
  const equipment = await equip(agent, { memory: (scope) => perdure.memory(scope) });
  const posts = [{ equipment, taskQueue: `perdure-${agent.name}` }];
  await runWorkers(perdure, posts, createLogger(process.env, 'error'), { graceMs: 0, rollOverAt });
}
