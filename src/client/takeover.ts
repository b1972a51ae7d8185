// Temporal learns of a worker's death only by a time-out. A process on the same machine can know it at once.
import { ApplicationFailure, type Client } from '@temporalio/client';
import PQueue from 'p-queue';
import { attemptsFrom, SILENT_ATTEMPT } from '../core/attempts.js';
import type { FaultType } from '../core/steps.js';
import { hasDied } from '../host/worker-identity.js';
import { candidates } from './visibility.js';
import { decodeFromPayloadsAtIndex, ENUMS, workflowTaskToken } from '../temporal-internals.js';

const RUNS_AT_ONCE = 8;

/** Frees the open runs of a queue from dead workers. A run that this misses is freed by its time-outs. */
export async function takeOverQueue(client: Client, taskQueue: string, signal: AbortSignal): Promise<void> {
  const queue = new PQueue({ concurrency: RUNS_AT_ONCE });
  const open = `ExecutionStatus = "Running" AND TaskQueue = ${JSON.stringify(taskQueue)}`;
  for await (const { workflowId } of candidates(client, open)) {
    if (signal.aborted) break;
    void queue.add(() => takeOver(client, workflowId).catch(() => {}));
    await queue.onSizeLessThan(1);
  }
  await queue.onIdle();
}

/** Fails the activities and the workflow task that a dead worker holds, so that Temporal hands them on. */
export async function takeOver(client: Client, workflowId: string): Promise<void> {
  const { namespace, loadedDataConverter } = client.options;
  const described = await client.workflowService.describeWorkflowExecution({
    namespace,
    execution: { workflowId },
  });
  const runId = described.workflowExecutionInfo!.execution!.runId!;
  let unstuck: Promise<unknown> | undefined;
  for (const {
    activityId,
    attempt,
    state,
    lastWorkerIdentity,
    heartbeatDetails,
  } of described.pendingActivities) {
    if (state !== ENUMS.PendingActivityState.PENDING_ACTIVITY_STATE_STARTED) continue;
    if (!(await hasDied(lastWorkerIdentity))) continue;
    // The run's next task would otherwise wait for the dead worker, which had the run in memory.
    await (unstuck ??= client.workflowService.resetStickyTaskQueue({
      namespace,
      execution: { workflowId, runId },
    }));
    const heartbeat = await decodeFromPayloadsAtIndex(loadedDataConverter, 0, heartbeatDetails?.payloads);
    const failure = ApplicationFailure.create({
      type: 'outage' satisfies FaultType,
      message: SILENT_ATTEMPT.error,
      details: [{ failedAttempts: attemptsFrom(heartbeat, attempt!) }],
      nextRetryDelay: 1,
    });
    await client.activity.fail({ workflowId, runId, activityId: activityId! }, failure);
  }
  if (
    described.pendingWorkflowTask?.state ===
    ENUMS.PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_STARTED
  )
    await takeOverWorkflowTask(client, workflowId, runId);
}

async function takeOverWorkflowTask(client: Client, workflowId: string, runId: string): Promise<void> {
  const { namespace, identity } = client.options;
  const { events } = await client.workflow.getHandle(workflowId, runId).fetchHistory();
  // Activities may end, and signals come, between a task's scheduling and its start.
  const scheduled = events?.findLast(
    (event) => event.workflowTaskScheduledEventAttributes,
  )?.workflowTaskScheduledEventAttributes;
  const started = events?.at(-1)?.workflowTaskStartedEventAttributes;
  if (!scheduled || !(await hasDied(started?.identity))) return;
  const { namespaceInfo } = await client.workflowService.describeNamespace({ namespace });
  await client.workflowService.respondWorkflowTaskFailed({
    namespace,
    identity,
    // After any other cause the next task counts as a retry, and Temporal does not say which worker holds a retry.
    cause: ENUMS.WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_FAILOVER_CLOSE_COMMAND,
    failure: { message: `The worker ${started!.identity} has died` },
    taskToken: workflowTaskToken({
      namespaceId: namespaceInfo!.id!,
      workflowId,
      runId,
      scheduledEventId: Number(started!.scheduledEventId),
      attempt: scheduled.attempt!,
    }),
  });
}
