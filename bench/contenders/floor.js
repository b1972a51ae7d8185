// The least that an agent on Temporal does: one activity for the model, and one for the tool.
import OpenAI from 'openai';
import { bareBundle } from '../bare/bundle.js';
import { sdk } from '../bare/sdk.js';
import { serve } from '../support/child.js';
import { INSTRUCTIONS, MODEL, readPage, TOOL } from '../support/job.js';

const { activityInfo } = sdk('@temporalio/activity');
const { Client, Connection } = sdk('@temporalio/client');
const { DefaultLogger, NativeConnection, Runtime, Worker } = sdk('@temporalio/worker');

const taskQueue = 'floor';
const tools = [{ type: 'function', function: TOOL }];
/** Held in memory, so that history gets each message once. A real agent could not, since a crash would lose it. */
const conversations = new Map();
let client;

async function think(openai, added) {
  const { workflowId } = activityInfo().workflowExecution;
  const messages = [...(conversations.get(workflowId) ?? [{ role: 'system', content: INSTRUCTIONS }]), added];
  const { message } = (await openai.chat.completions.create({ model: MODEL, messages, tools })).choices[0];
  if (message.tool_calls) conversations.set(workflowId, [...messages, message]);
  else conversations.delete(workflowId);
  return message;
}

async function callTool({ id, function: call }) {
  return { role: 'tool', tool_call_id: id, content: readPage(JSON.parse(call.arguments)) };
}

serve({
  async open({ modelUrl, address }) {
    const logging = { filter: { core: 'ERROR', other: 'ERROR' } };
    Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging } });
    const openai = new OpenAI({ baseURL: modelUrl, apiKey: 'unused' });
    const worker = await Worker.create({
      connection: await NativeConnection.connect({ address }),
      taskQueue,
      workflowBundle: { code: await bareBundle() },
      activities: { think: (added) => think(openai, added), callTool },
    });
    void worker.run();
    client = new Client({ connection: await Connection.connect({ address }) });
  },
  run: (task, workflowId) => client.workflow.execute('loop', { taskQueue, workflowId, args: [task] }),
});
