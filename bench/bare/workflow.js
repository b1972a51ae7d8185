import { proxyActivities } from '@temporalio/workflow';

const { ask, think, callTool } = proxyActivities({ startToCloseTimeout: '1m' });

export const oneShot = (task) => ask(task);

export async function loop(task) {
  let message = await think({ role: 'user', content: task });
  while (message.tool_calls) message = await think(await callTool(message.tool_calls[0]));
  return message.content;
}
