const { Agent } = require('@openai/agents-core');
const { activityAsTool, TemporalOpenAIRunner } = require('@temporalio/openai-agents/workflow');

exports.read = async (task, { instructions, model, tool, maxTurns }) => {
  const tools = [activityAsTool(tool, { startToCloseTimeout: '30s' })];
  const agent = new Agent({ name: 'Reader', instructions, model, tools });
  return (await new TemporalOpenAIRunner().run(agent, task, { maxTurns })).finalOutput;
};
