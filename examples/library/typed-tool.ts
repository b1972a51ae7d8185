// Runs an agent with a tool of your own.
import { connect, defineTool, loadAgent } from 'perdure';
import { startWorker } from 'perdure/worker';
import { z } from 'zod';

const HIGH_WATER = { Brest: '06:12', Dover: '11:47' };

const tide = defineTool({
  name: 'tide',
  description: 'Next high water at a port',
  input: z.object({ port: z.enum(['Brest', 'Dover']) }),
  effect: 'read',
  run: ({ port }) => ({ highWater: HIGH_WATER[port] }),
});

const agent = await loadAgent({ name: 'harbour', instructions: 'Answer in one sentence.' });
const perdure = await connect();
const worker = await startWorker(perdure, { agents: [agent], tools: [tide] });
try {
  const run = await perdure.wait(await perdure.start({ agent, task: 'When is high water at Dover?' }));
  console.log(run.answer ?? `${run.status}: ${run.reason}`);
} finally {
  await worker.stop();
  await perdure.close();
}
