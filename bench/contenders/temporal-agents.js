import { fileURLToPath } from 'node:url';
import { setTraceProcessors } from '@openai/agents-core';
import { OpenAIProvider } from '@openai/agents-openai';
import { Client, Connection } from '@temporalio/client';
import { OpenAIAgentsPlugin } from '@temporalio/openai-agents';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { serve } from '../support/child.js';
import { INSTRUCTIONS, MODEL, MOST_TURNS, readPage, TOOL } from '../support/job.js';

const taskQueue = 'agents';
const settings = { instructions: INSTRUCTIONS, model: MODEL, tool: TOOL, maxTurns: MOST_TURNS };
let client;

/** The Agents SDK has dynamic imports, for which webpack would add a browser's loader. */
function inOneFile(config) {
  const parser = { javascript: { ...config.module.parser?.javascript, dynamicImportMode: 'eager' } };
  return { ...config, module: { ...config.module, parser } };
}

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
      workflowsPath: fileURLToPath(new URL('temporal-agents-workflow.js', import.meta.url)),
      activities: { [TOOL.name]: async (args) => readPage(args) },
      plugins,
      bundlerOptions: { webpackConfigHook: inOneFile },
    });
    void worker.run();
    client = new Client({ connection: await Connection.connect({ address }), plugins });
  },
  run: (task, workflowId) =>
    client.workflow.execute('read', { taskQueue, workflowId, args: [task, settings] }),
});
