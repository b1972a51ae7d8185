import { type Client, WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { taskOf } from '../core/run-input.js';
import { workflowTaskTimeout } from '../core/run.js';
import { workflowTypeOf } from '../core/strategies.js';
import { summaryOf } from '../core/text.js';
import type { Start } from './start.js';
import { withAttributes } from './visibility.js';

/** Returns false where a run has that id already. `holdsAll` says that it holds every stored object that it names. */
export async function createRun(
  temporal: Client,
  { id, strategy, taskQueue, input, origin, takeoverMs }: Start,
  argument: unknown,
  holdsAll: boolean,
): Promise<boolean> {
  try {
    await withAttributes(temporal, { origin, strategy, input, holdsAll }, (typedSearchAttributes) =>
      temporal.workflow.start(workflowTypeOf(strategy), {
        typedSearchAttributes,
        workflowId: id,
        taskQueue,
        args: [argument],
        memo: { origin },
        staticSummary: summaryOf(taskOf(input)),
        workflowIdReusePolicy: 'REJECT_DUPLICATE',
        workflowTaskTimeout: workflowTaskTimeout(takeoverMs),
      }),
    );
    return true;
  } catch (error) {
    if (error instanceof WorkflowExecutionAlreadyStartedError) return false;
    throw error;
  }
}
