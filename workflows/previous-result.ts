/**
 * Temporal hands a scheduled run the result and the failure of the run before it. perdure uses neither, but the SDK
 * decodes both before any interceptor runs, and fails the workflow task for good if their key has been dropped.
 * This starts such a run without them.
 */
import type { WorkflowInterceptors } from '@temporalio/workflow';
import { getActivator } from '@temporalio/workflow/lib/global-attributes';

export function interceptors(): WorkflowInterceptors {
  const activator = getActivator();
  const initialize = activator.initializeWorkflow.bind(activator);
  activator.initializeWorkflow = (job): void => {
    try {
      initialize(job);
    } catch {
      initialize({ ...job, lastCompletionResult: null, continuedFailure: null });
    }
  };
  return {};
}
