import { ApplicationFailure, CancellationScope, log, startChild, workflowInfo } from '@temporalio/workflow';
import type { RunState } from '../../src/core/checkpoint.js';
import { messageOf } from '../../src/core/errors.js';
import {
  type Delivery,
  type Notice,
  type Subscriptions,
  subscriptionsSchema,
  WEBHOOK_WORKFLOW,
} from '../../src/core/notify.js';

/** Hands each webhook to a child workflow that outlives this execution, so that no receiver can hold a run up. */
export class Notifier {
  private readonly starting = new Set<Promise<unknown>>();
  private sent = 0;
  private unprepared: Subscriptions | undefined;

  constructor(private readonly state: RunState) {}

  /** An execution must not close before Temporal has started its children, or they could be lost. */
  get busy(): boolean {
    return this.starting.size > 0;
  }

  /** A run that is blocked or fails before it has a setup finds its receivers in the failure of `prepare`. */
  learnFrom({ cause }: Error): void {
    if (this.state.setup || !(cause instanceof ApplicationFailure)) return;
    this.unprepared = subscriptionsSchema.safeParse(cause.details?.at(-1)).data ?? this.unprepared;
  }

  send(notice: Notice): void {
    const { setup, input } = this.state;
    const subscriptions = setup ? setup.notify : this.unprepared;
    if (!subscriptions) return;
    const { workflowId: id, runId } = workflowInfo();
    const run = { id, agent: subscriptions.agent, tenant: input.tenant };
    for (const [index, { key, on }] of subscriptions.receivers.entries()) {
      if (!on.includes(notice.event)) continue;
      const delivery: Delivery = { ...notice, receiver: { index, key }, at: new Date().toISOString(), run };
      const start: Promise<unknown> = CancellationScope.nonCancellable(() =>
        startChild(WEBHOOK_WORKFLOW, {
          workflowId: `perdure-webhook-${runId}-${++this.sent}`,
          args: [delivery],
          parentClosePolicy: 'ABANDON',
          staticSummary: `run.${notice.event}`,
        }),
      )
        .catch((error: unknown) => log.warn(`A webhook was not sent: ${messageOf(error)}`))
        .finally(() => this.starting.delete(start));
      this.starting.add(start);
    }
  }

  async handedOver(): Promise<void> {
    while (this.busy) await Promise.all(this.starting);
  }
}
