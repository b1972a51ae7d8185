import { tool } from '@langchain/core/tools';
import { END, MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { SqliteSaver } from '@langchain/langgraph-checkpoint-sqlite';
import { ToolNode, toolsCondition } from '@langchain/langgraph/prebuilt';
import { ChatOpenAI } from '@langchain/openai';
import { serve } from '../support/child.js';
import { INSTRUCTIONS, MODEL, MOST_TURNS, readPage, TOOL } from '../support/job.js';

let graph;

serve({
  open({ modelUrl, file }) {
    const tools = [
      tool(readPage, { name: TOOL.name, description: TOOL.description, schema: TOOL.parameters }),
    ];
    const configuration = { baseURL: modelUrl };
    const model = new ChatOpenAI({ model: MODEL, apiKey: 'unused', configuration }).bindTools(tools);
    const system = { role: 'system', content: INSTRUCTIONS };
    graph = new StateGraph(MessagesAnnotation)
      .addNode('agent', async ({ messages }) => ({ messages: [await model.invoke([system, ...messages])] }))
      .addNode('tools', new ToolNode(tools))
      .addEdge(START, 'agent')
      .addConditionalEdges('agent', toolsCondition, ['tools', END])
      .addEdge('tools', 'agent')
      .compile({ checkpointer: SqliteSaver.fromConnString(file) });
  },
  async run(task, id) {
    const { messages } = await graph.invoke(
      { messages: [{ role: 'user', content: task }] },
      { configurable: { thread_id: id }, durability: 'sync', recursionLimit: MOST_TURNS },
    );
    return messages.at(-1).content;
  },
});
