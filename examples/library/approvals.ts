// Approves small refunds and denies the rest. A waiting run costs nothing, so a person could take days.
import { connect, defineTool, loadAgent } from 'perdure';
import { startWorker } from 'perdure/worker';
import { z } from 'zod';

const input = z.object({ order: z.string(), euros: z.number() });
const refund = defineTool({
  name: 'refund',
  description: 'Refund an order',
  input,
  run({ order, euros }) {
    console.log(`Refunded ${euros} euros on ${order}`);
    return 'done';
  },
});

const agent = await loadAgent({ name: 'refunds', approval: ['refund'] });
const perdure = await connect();
const worker = await startWorker(perdure, { agents: [agent], tools: [refund] });
try {
  const id = await perdure.start({ agent, task: 'Refund 20 euros on order A1 and 900 on order B2.' });
  let run = await perdure.wait(id);
  while (run.status === 'waiting') {
    for (const { step, arguments: asked } of run.pending) {
      if (input.parse(asked).euros <= 100) await perdure.approve(id, { step });
      else await perdure.deny(id, { step, reason: 'Over 100 euros needs a manager' });
    }
    run = await perdure.wait(id);
  }
  console.log(run.answer ?? `${run.status}: ${run.reason}`);
} finally {
  await worker.stop();
  await perdure.close();
}
