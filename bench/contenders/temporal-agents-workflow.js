import { Agent } from '@openai/agents-core';
import { activityAsTool, TemporalOpenAIRunner } from '@temporalio/openai-agents/workflow';

export async function read(task, { instructions, model, tool, maxTurns }) {
  const tools = [activityAsTool(tool, { startToCloseTimeout: '30s' })];
  const agent = new Agent({ name: 'Reader', instructions, model, tools });
  return (await new TemporalOpenAIRunner().run(agent, task, { maxTurns })).finalOutput;
}
