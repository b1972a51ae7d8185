import { ApplicationFailure, Context } from '@temporalio/activity';
import type { FaultType, ToolStep } from '../../src/core/steps.js';
import { Limiter } from '../model/transport/limiter.js';

/** Within the margin that a call's activity gets beyond the tool's own time limit. */
const WAIT_MS = 10_000;

/**
 * Bounds the tools that a worker runs at once. Temporal's own slots would not do, since model calls share the queue.
 * A call that finds no room in time goes back to its run, which offers it to every worker again.
 */
export class ToolSlots {
  private readonly limiter = new Limiter();

  constructor(private readonly concurrent: number) {}

  async run<T>({ resumed }: ToolStep, signal: AbortSignal, call: () => Promise<T>): Promise<T> {
    const waiting = new AbortController();
    const message = `The worker already runs ${this.concurrent} tool(s)`;
    const giveBack = (): void =>
      waiting.abort(ApplicationFailure.nonRetryable(message, 'busy' satisfies FaultType));
    // An earlier attempt may have had its effect. A new offer would forget that, and run an unsafe tool twice.
    const untried = Context.current().info.attempt === 1 && !resumed;
    const timer = untried ? setTimeout(giveBack, WAIT_MS) : undefined;
    const limits = { concurrent: this.concurrent, perMinute: Infinity };
    try {
      return await this.limiter.run(limits, AbortSignal.any([signal, waiting.signal]), call);
    } finally {
      clearTimeout(timer);
    }
  }
}
