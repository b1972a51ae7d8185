import { createRequire } from 'node:module';
import { Client, Connection } from '@temporalio/client';
import { OpenAIAgentsPlugin } from '@temporalio/openai-agents';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { serve } from '../support/child.js';
import { INSTRUCTIONS, MODEL, MOST_TURNS, readPage, TOOL } from '../support/job.js';

// The plugin is CommonJS, and an import would load a second copy of the Agents SDK beside its own.
const require = createRequire(import.meta.url);
const { setTraceProcessors } = require('@openai/agents-core');
const { OpenAIProvider } = require('@openai/agents-openai');

const taskQueue = 'agents';
const settings = { instructions: INSTRUCTIONS, model: MODEL, tool: TOOL, maxTurns: MOST_TURNS };
let client;

serve({
  async open({ modelUrl, address }) {
    // Traces go nowhere.
    setTraceProcessors([]);
    const logging = { filter: { core: 'ERROR', other: 'ERROR' } };
    Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging } });
    const modelProvider = new OpenAIProvider({ baseURL: modelUrl, apiKey: 'unused', useResponses: false });
    const plugins = [new OpenAIAgentsPlugin({ modelProvider, modelParams: { startToCloseTimeout: '30s' } })];
    const worker = await Worker.create({
      connection: await NativeConnection.connect({ address }),
      taskQueue,
      workflowsPath: require.resolve('./temporal-agents-workflow.cjs'),
      activities: { [TOOL.name]: async (args) => readPage(args) },
      plugins,
    });
    void worker.run();
    client = new Client({ connection: await Connection.connect({ address }), plugins });
  },
  run: (task, workflowId) =>
    client.workflow.execute('read', { taskQueue, workflowId, args: [task, settings] }),
});
