// Workers of one queue may differ in their tools, as during a deployment. One that lacks a tool declines its step.
import { ActivityFailure, type ActivityOptions } from '@temporalio/workflow';
import type { FaultType, ToolStep } from '../../../src/core/steps.js';
import { faultOf, type Run } from '../run.js';

const OFFERS_BEFORE_BLOCK = 16;

/** The options with which a step is offered to the workers for the nth time. */
export function offer(n: number, options: ActivityOptions): ActivityOptions {
  return {
    ...options,
    retry: { ...options.retry, nonRetryableErrorTypes: ['declined' satisfies FaultType] },
    // An eager activity goes to the worker that holds the workflow, which would be the same one each time.
    allowEagerDispatch: n === 1,
  };
}

/** The worker lacks the tool or has no room for it, and has done nothing. */
export function isDeclined(error: unknown): boolean {
  return typeOf(error) === 'declined' || typeOf(error) === 'busy';
}

/** Returns when the step may be offered again. */
export async function declined(run: Run, { path }: ToolStep, error: unknown, offers: number): Promise<void> {
  if (typeOf(error) === 'declined' && offers % OFFERS_BEFORE_BLOCK === 0)
    await run.block(path, { ...faultOf(error), type: 'blocked' }, 0);
}

function typeOf(error: unknown): FaultType | undefined {
  return error instanceof ActivityFailure
    ? (error.cause as { type?: FaultType } | undefined)?.type
    : undefined;
}
