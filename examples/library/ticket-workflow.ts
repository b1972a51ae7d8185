// A workflow of your own, with an agent as its child. child-workflow.ts runs it.
import { executeChild, proxyActivities, workflowInfo } from '@temporalio/workflow';
import { agentQueue, toolLoop } from 'perdure/workflows';

export interface Activities {
  sendReply(text: string): Promise<void>;
}
const { sendReply } = proxyActivities<Activities>({ startToCloseTimeout: '1m' });

export async function answerTicket(ticket: string): Promise<string> {
  const { answer, stopReason } = await executeChild(toolLoop, {
    workflowId: `${workflowInfo().workflowId}-draft`,
    taskQueue: agentQueue('support'),
    args: [{ task: `Draft a reply to this ticket: ${ticket}`, budget: { modelCalls: 10, onLimit: 'stop' } }],
  });
  if (stopReason === 'answered') await sendReply(answer);
  return stopReason;
}
