// One worker, and a model key for each tenant. Only the tenant's name enters the run's history.
import { connect, loadAgent } from 'perdure';
import { startWorker } from 'perdure/worker';

const KEYS = new Map([
  ['north', process.env.NORTH_API_KEY],
  ['south', process.env.SOUTH_API_KEY],
]);

const agent = await loadAgent({
  name: 'helpdesk',
  model: { provider: 'openai' },
  // An agent has one memory, which its tenants would share.
  memory: false,
});
const perdure = await connect();
const worker = await startWorker(perdure, {
  agents: [agent],
  apiKeyFor({ tenant = '' }) {
    const key = KEYS.get(tenant);
    // A throw blocks the run until it is resumed. Returning nothing would spend the agent's own key.
    if (!key) throw new Error(`the tenant "${tenant}" has no key`);
    return key;
  },
});
try {
  for (const tenant of ['north', 'south', 'west']) {
    const run = await perdure.wait(await perdure.start({ agent, tenant, task: 'Say hello.' }));
    console.log(`${tenant}: ${run.answer ?? `${run.status}: ${run.reason}`}`);
  }
} finally {
  await worker.stop();
  await perdure.close();
}
