import {
  type ActivityOptions,
  CancellationScope,
  condition,
  scheduleActivity,
  scheduleLocalActivity,
  workflowInfo,
} from '@temporalio/workflow';
import type { RunState } from '../../src/core/checkpoint.js';
import { type Activities, type InlineCall, MAX_ATTEMPTS, type ToolStep } from '../../src/core/steps.js';
import { digest, summaryOf, utf8Length } from '../../src/core/text.js';

/** Temporal refuses a payload of 2 MiB. */
export const PAYLOAD_LIMIT = 1_900_000;
/** One workflow task carries every input that it schedules, in a message of at most 4 MB. */
const BYTES_IN_FLIGHT = 2_500_000;
/** What an activity weighs beside its input. It also keeps their number below Temporal's limit of 2,000. */
const ACTIVITY_BYTES = 2500;
const ROLL_OVER_BYTES = 8_000_000;
const QUIET_HISTORY = 2000;

/** A worker that misses heartbeats for this long has died, and its step goes to another. */
export const RETRIED: ActivityOptions = {
  startToCloseTimeout: '24h',
  heartbeatTimeout: '3s',
  retry: { maximumAttempts: MAX_ATTEMPTS, initialInterval: '500ms' },
};
const BOOKKEEPING: ActivityOptions = {
  ...RETRIED,
  retry: { initialInterval: '500ms', maximumInterval: '1m' },
};
/** Well within the time limit of the workflow task that waits for it. */
const INLINE = { startToCloseTimeout: '1s', retry: { maximumAttempts: 1 } } as const;

type Input<Name extends keyof Activities> = Parameters<Activities[Name]>[0];
type Output<Name extends keyof Activities> = Awaited<ReturnType<Activities[Name]>>;

/**
 * Every effect passes here. Pause, rollover, cancellation and a spent budget all work by holding
 * effects back, so nothing is ever thrown through a strategy.
 */
export class Gate {
  inFlight = 0;
  /** The run is ending, and admits nothing more. */
  shut = false;
  /** No rollover before the history is this long. */
  rollOverNotBefore = 0;
  private scheduled = 0;
  /** Recorded steps that a fork has yet to reach. A rollover would drop them, so notes go on while any are left. */
  reusable = 0;
  private finished = 0;
  private load = 0;
  private lastWasInline = false;
  private readonly scope = CancellationScope.current();

  constructor(private readonly state: RunState) {}

  get rolloverDue(): boolean {
    const { historyLength, historySize, continueAsNewSuggested } = workflowInfo();
    // A fork's recorded steps are in no checkpoint, so it uses them up first.
    if (this.state.fork || historyLength < this.rollOverNotBefore) return false;
    const limit = (this.finished > 0 && this.state.setup?.rollOverAt) || QUIET_HISTORY;
    return historyLength >= limit || historySize >= ROLL_OVER_BYTES || continueAsNewSuggested;
  }

  get open(): boolean {
    return this.state.paused === undefined && !this.shut && !this.rolloverDue;
  }

  /** Waits at no cost. With a time-out, says whether the condition came true. */
  async until(ready: () => boolean, timeoutMs?: number): Promise<boolean> {
    if (timeoutMs !== undefined) return this.unlessCancelled(condition(ready, timeoutMs));
    while (!ready()) await this.unlessCancelled(condition(ready));
    return true;
  }

  activity<Name extends keyof Activities>(
    name: Name,
    input: Input<Name>,
    label: string,
    options: ActivityOptions = RETRIED,
  ): Promise<Output<Name>> {
    return this.schedule(name, input, label, options);
  }

  /** An activity that is no step, and so goes on while the run is paused. */
  async bookkeep<Name extends keyof Activities>(
    name: Name,
    input: Input<Name>,
    label: string,
  ): Promise<Output<Name>> {
    await this.until(() => !this.shut && (!this.rolloverDue || this.reusable > 0));
    return this.schedule<Output<Name>>(name, input, label, BOOKKEEPING);
  }

  /**
   * Only with nothing in flight, so that a replay cannot meet two results in another order. Never twice in a row,
   * since one workflow task would then hold the whole chain, unrecorded and deaf to signals.
   */
  get mayInline(): boolean {
    return this.inFlight === 0 && !this.lastWasInline;
  }

  inline(step: ToolStep, label: string): Promise<InlineCall> {
    this.lastWasInline = true;
    return this.track(step, label, (named) =>
      scheduleLocalActivity('callInline', [step], { ...named, ...INLINE }),
    );
  }

  schedule<T>(name: string, input: unknown, label: string, options: ActivityOptions): Promise<T> {
    this.lastWasInline = false;
    return this.track(input, label, (named) => scheduleActivity<T>(name, [input], { ...named, ...options }));
  }

  private async track<T>(
    input: unknown,
    label: string,
    start: (named: { activityId: string; summary: string }) => Promise<T>,
  ): Promise<T> {
    const bytes = utf8Length(JSON.stringify(input));
    if (bytes > PAYLOAD_LIMIT) {
      throw new Error(
        `The input of "${label}" is ${bytes} bytes, above the ${PAYLOAD_LIMIT} that Temporal takes`,
      );
    }
    const weight = bytes + ACTIVITY_BYTES;
    const fits = (): boolean => this.load + weight <= BYTES_IN_FLIGHT;
    this.inFlight++;
    while (!fits()) await this.until(() => fits() && this.state.paused === undefined);
    this.load += weight;
    try {
      return await this.unlessCancelled(
        start({
          // A replay compares ids but not inputs, and must not hand one step's result to another.
          activityId: `${++this.scheduled}.${digest(label)}`,
          summary: summaryOf(label.replaceAll(' / ', ' · ')),
        }),
      );
    } finally {
      this.load -= weight;
      this.inFlight--;
      this.finished++;
    }
  }

  private unlessCancelled<T>(work: Promise<T>): Promise<T> {
    return work.catch((error: unknown) => {
      if (this.scope.consideredCancelled) return new Promise<never>(() => {});
      throw error;
    });
  }
}
