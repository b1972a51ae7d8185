/**
 * An activity tool in another language may return an id that no JavaScript number holds. The SDK would round it
 * as it parses the result, so these interceptors put such a number in quotes first.
 */
import { workflowInfo, type WorkflowInterceptors } from '@temporalio/workflow';
import { quoteInexact } from '../src/core/numbers.js';

export function interceptors(): WorkflowInterceptors {
  const toolCalls = new Set<number>();
  return {
    outbound: [
      {
        scheduleActivity(input, next) {
          // Only an activity tool has its idempotency key as its id.
          if (input.options.activityId?.startsWith(workflowInfo().firstExecutionRunId))
            toolCalls.add(input.seq);
          return next(input);
        },
      },
    ],
    internals: [
      {
        activate(input, next) {
          for (const { resolveActivity: job } of input.activation.jobs ?? []) {
            const payload = job && toolCalls.delete(job.seq ?? 0) && job.result?.completed?.result;
            if (payload && payload.data)
              payload.data = new TextEncoder().encode(quoteInexact(new TextDecoder().decode(payload.data)));
          }
          next(input);
        },
      },
    ],
  };
}
