import type { StopReason } from './run.js';

/** What a workflow tells its worker as a run ends, for logs, metrics and traces. It is never stored. */
export interface RunEnd {
  strategy: string;
  status: 'completed' | 'failed' | 'cancelled';
  stopReason?: StopReason;
}

/** A Temporal sink adds nothing to a history, and is not called again on replay. */
export type RunEndSink = { perdure: { runEnded(end: RunEnd): void } };
