import type { DataConverter } from '@temporalio/common';
import proto, { type temporal } from '@temporalio/proto';
import { Worker } from '@temporalio/worker';
import { oneLine } from '../core/text.js';
import { precede, workflowBundle } from './bundle.js';

export interface RecordedExecution {
  workflowId: string;
  history: temporal.api.history.v1.IHistory;
}

const { HistoryEvent } = proto.temporal.api.history.v1;

/** The SDK reports a failure only in a task that the history shows as completed. */
const FIRST_TASK = [
  { eventId: 2, eventType: 'EVENT_TYPE_WORKFLOW_TASK_SCHEDULED', workflowTaskScheduledEventAttributes: {} },
  {
    eventId: 3,
    eventType: 'EVENT_TYPE_WORKFLOW_TASK_STARTED',
    workflowTaskStartedEventAttributes: { scheduledEventId: 2 },
  },
  {
    eventId: 4,
    eventType: 'EVENT_TYPE_WORKFLOW_TASK_COMPLETED',
    workflowTaskCompletedEventAttributes: { scheduledEventId: 2, startedEventId: 3 },
  },
];

/** Runs this build's workflow code over histories, and says of each execution that it cannot follow why not. */
export async function replay(
  executions: Iterable<RecordedExecution> | AsyncIterable<RecordedExecution>,
  { workflows, dataConverter }: { workflows?: string; dataConverter?: DataConverter } = {},
): Promise<{ id: string; cause: string }[]> {
  const { code } = await workflowBundle(workflows, dataConverter !== undefined);
  const options = {
    workflowBundle: { code: precede(code, 'globalThis.PERDURE_REHEARSAL = true;') },
    dataConverter,
  };
  const broken = [];
  for await (const { workflowId, error } of Worker.runReplayHistories(options, begun(executions))) {
    if (error) broken.push({ id: workflowId, cause: causeOf(error) });
  }
  return broken;
}

/** Replay needs a workflow task. An execution that no worker has touched gets one, so that its checkpoint is tried. */
async function* begun(
  executions: Iterable<RecordedExecution> | AsyncIterable<RecordedExecution>,
): AsyncGenerator<RecordedExecution> {
  for await (const execution of executions) {
    const events = execution.history.events ?? [];
    if (events.some((event) => event.workflowTaskCompletedEventAttributes)) {
      yield execution;
      continue;
    }
    const task = FIRST_TASK.map((event) =>
      HistoryEvent.fromObject({ ...event, eventTime: events[0]!.eventTime }),
    );
    yield { ...execution, history: { events: [events[0]!, ...task] } };
  }
}

/** The SDK wraps the cause in a dump of Rust structures, stack trace and all. */
function causeOf({ message }: Error): string {
  const quoted = /message: "((?:[^"\\]|\\.)*)"/.exec(message)?.[1]?.replace(/\\(["'\\])/g, '$1');
  return oneLine(quoted ?? message, 400);
}
