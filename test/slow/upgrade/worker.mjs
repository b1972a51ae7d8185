// A worker of an earlier release, to be killed. Each of its agents is
// `{ file, rollOverAt, env }`: the length of history at which to roll over, which no command can set, and
// variables for that agent alone.
const { root, number, agents } = JSON.parse(process.argv[2]);
const load = (path) => import(`${root}/dist/src/${path}.js`);
const { connect, loadAgent } = await load('index');
const { createLogger } = await load('worker/logger');
const { runWorkers } = await load('worker/workers');

const perdure = await connect();
const memory = perdure.memory.bind(perdure);
for (const { file, rollOverAt, env } of agents) {
  const agent = await loadAgent(file, { env: { ...process.env, ...env } });
  const served =
    number === 1
      ? { equipment: await (await load('worker/equipment')).equip(agent, { memory }) }
      : { opened: await (await load('worker/open-agent')).openAgent(agent, { memory }) };
  const queues = [{ ...served, taskQueue: `perdure-${agent.name}` }];
  await runWorkers(perdure, queues, createLogger(process.env, 'error'), { graceMs: 0, rollOverAt });
}
