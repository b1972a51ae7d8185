// The least that a one-shot job on Temporal does: start a server and a worker, and run one activity.
import { spawn } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { sdk } from './sdk.js';

const { binary, args, address, codePath, modelUrl, task } = JSON.parse(process.argv[2]);
const server = spawn(binary, args, { stdio: 'ignore' });
console.log(server.pid);

const { Client, Connection } = sdk('@temporalio/client');
const { DefaultLogger, NativeConnection, Runtime, Worker } = sdk('@temporalio/worker');
const logging = { filter: { core: 'ERROR', other: 'ERROR' } };
Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging } });

async function healthy() {
  const connection = Connection.lazy({ address, interceptors: [] });
  try {
    await connection.workflowService.describeNamespace({ namespace: 'default' });
    return true;
  } catch {
    if (server.exitCode !== null) throw new Error('The server did not start');
    return false;
  } finally {
    await connection.close();
  }
}

async function ask(content) {
  const body = JSON.stringify({ messages: [{ role: 'user', content }], tools: [] });
  const response = await fetch(`${modelUrl}/chat/completions`, { method: 'POST', body });
  return (await response.json()).choices[0].message.content;
}

while (!(await healthy())) await sleep(20);
const connection = await NativeConnection.connect({ address });
const taskQueue = `bare-${process.pid}`;
const worker = await Worker.create({
  connection,
  taskQueue,
  workflowBundle: { codePath },
  activities: { ask },
});
const options = { taskQueue, workflowId: taskQueue, args: [task] };
console.log(await worker.runUntil(new Client({ connection }).workflow.execute('oneShot', options)));
process.exit();
