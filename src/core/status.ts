import type { Status } from './run.js';
import { answeredBy, type Question, type Signal } from './signals.js';
import type { FaultType } from './steps.js';

/** The memo `state`, by which an open run tells its status to readers with no worker. */
export interface StatusInfo {
  status: Status;
  reason?: string;
  /** Blocked by an outage: the run tries again by itself. */
  retrying?: true;
  pending?: Question[];
  sleeps?: Sleep[];
}

/** A call of `wait`. */
export interface Sleep {
  step: number;
  until: string;
}

export interface Fault {
  type: FaultType;
  message: string;
  retryAfterMs?: number;
}

/** All that can hold an open run up. The workflow keeps it, and a reader of history rebuilds it from the memo. */
export interface Waits {
  state: { paused?: string; pending: Question[]; sleeps?: Sleep[] };
  /** Why steps cannot go on, by path. */
  blocks: Map<string, Fault>;
}

/** Returns the question that the signal answered, if any. */
export function applySignal({ state, blocks }: Waits, signal: Signal): Question | undefined {
  if (signal.name === 'pause') state.paused ??= 'paused by an operator';
  else if (signal.name === 'resume') {
    delete state.paused;
    blocks.clear();
  } else if (signal.name === 'steer') delete state.sleeps;
  else {
    const question = answeredBy(signal, state.pending);
    if (question) state.pending.splice(state.pending.indexOf(question), 1);
    return question;
  }
  return undefined;
}

export function statusOf(waits: Waits): StatusInfo {
  const { sleeps = [] } = waits.state;
  return { ...holdUpOf(waits), sleeps: sleeps.length > 0 ? sleeps : undefined };
}

/** When the first of a run's sleeps ends. */
export function wakeAtOf({ sleeps = [] }: StatusInfo): string | undefined {
  return sleeps.map(({ until }) => until).sort()[0];
}

function holdUpOf({ state, blocks }: Waits): StatusInfo {
  const pending =
    state.pending.length > 0
      ? state.pending.map(({ step, kind, since, expiresAt }) => ({ step, kind, since, expiresAt }))
      : undefined;
  if (state.paused !== undefined) return { status: 'paused', reason: state.paused, pending };
  const faults = [...blocks.values()];
  // An outage may pass by itself, so a question for a person comes before it.
  const fault = faults.find(({ type }) => type !== 'outage') ?? (pending ? undefined : faults[0]);
  if (!fault) return { status: pending ? 'waiting' : 'running', pending };
  const retrying = fault.type === 'outage' || undefined;
  return { status: 'blocked', reason: fault.message, retrying, pending };
}

/** The status that a run will have once a worker has seen these signals. */
export function statusAfter(published: StatusInfo, signals: readonly Signal[]): StatusInfo {
  if (signals.length === 0) return published;
  const { status, reason = '', retrying, pending = [], sleeps } = published;
  const fault: Fault = { type: retrying ? 'outage' : 'blocked', message: reason };
  const waits: Waits = {
    state: { paused: status === 'paused' ? reason : undefined, pending: [...pending], sleeps },
    blocks: new Map(status === 'blocked' ? [['', fault]] : []),
  };
  for (const signal of signals) applySignal(waits, signal);
  return statusOf(waits);
}
