// Your own Temporal worker beside an agent's. Both use the server at TEMPORAL_ADDRESS.
import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { NativeConnection, Worker } from '@temporalio/worker';
import { connect, loadAgent } from 'perdure';
import { startWorker } from 'perdure/worker';
import { type Activities, answerTicket } from './ticket-workflow.js';

const address = process.env.TEMPORAL_ADDRESS ?? '127.0.0.1:7233';
const perdure = await connect({ env: { ...process.env, TEMPORAL_ADDRESS: address } });
// In production this is `perdure worker support.yaml`, in a process of its own.
const agents = await startWorker(perdure, { agents: [await loadAgent({ name: 'support' })] });

const connection = await NativeConnection.connect({ address });
try {
  const own = await Worker.create({
    connection,
    namespace: perdure.temporal.options.namespace,
    taskQueue: 'tickets',
    workflowsPath: fileURLToPath(new URL('ticket-workflow.js', import.meta.url)),
    activities: { sendReply: async (text) => console.log(`Sent: ${text}`) } satisfies Activities,
  });
  await own.runUntil(
    perdure.temporal.workflow.execute(answerTicket, {
      workflowId: `ticket-${randomUUID()}`,
      taskQueue: 'tickets',
      args: ['My parcel is late.'],
    }),
  );
} finally {
  await Promise.all([connection.close(), agents.stop()]);
  await perdure.close();
}
