import { type Client, WorkflowNotFoundError } from '@temporalio/client';
import { parseInput, UsageError } from '../core/errors.js';
import { isFinished, type Pending } from '../core/run.js';
import {
  answeredBy,
  type Decision,
  type Signal,
  SIGNAL_BODIES,
  type SignalName,
  STEERING_LIMIT,
} from '../core/signals.js';
import { requirePrices } from '../core/usage.js';
import { readHistory } from './history/reader.js';
import type { RunHistory } from './history/run-history.js';

/** A request that is well formed, but does not fit the state of its run. */
export class Conflict extends UsageError {}

/** Checks a request against the run's history before it sends it, since a signal cannot return an error. */
export async function control(
  client: Client,
  id: string,
  name: SignalName | 'cancel',
  body: unknown,
): Promise<void> {
  const given = name === 'cancel' ? {} : parseInput(SIGNAL_BODIES[name], body, `Cannot ${name}`);
  const { history } = await readHistory(client, id, { from: 'latest' });
  const { status } = history.statusInfo;
  if (name === 'cancel' && status === 'cancelled') return;
  if (isFinished(status))
    throw new Conflict(`Run ${id} is ${status}; \`perdure fork\` can start a new run from its steps`);

  const signal = { name, ...given } as Signal | { name: 'cancel' };
  if (signal.name === 'resume' && history.log.models)
    requirePrices(signal.budget?.usd, Object.values(history.log.models));
  if (signal.name === 'steer') requireRoom(history, signal.text);
  const decides = signal.name === 'approve' || signal.name === 'deny' || signal.name === 'resolve';
  // The signal names its step, so that if it arrives late it cannot answer the next question.
  const argument = decides ? { ...given, step: stepFor(id, signal, history.pending) } : given;
  const handle = client.workflow.getHandle(id);
  try {
    await (name === 'cancel' ? handle.cancel() : handle.signal(name, argument));
  } catch (error) {
    throw error instanceof WorkflowNotFoundError ? new Conflict(`Run ${id} has just ended`) : error;
  }
}

/** Steering stays in every later prompt, so it may fill only about a quarter of the context window (4 characters a token). */
function requireRoom({ id, log, steered }: RunHistory, text: string): void {
  const room = Math.min(STEERING_LIMIT, log.models?.main.contextTokens ?? Infinity) - steered;
  if (text.length <= room) return;
  throw new Conflict(
    `Run ${id} has room for ${Math.max(room, 0)} more characters of steering; shorten it, or put it in a file that the agent can read`,
  );
}

function stepFor(id: string, decision: Decision, pending: Pending[]): number {
  const question = answeredBy(decision, pending);
  if (question) return question.step;
  const open = pending
    .map(({ step, kind, tool }) => `step ${step} (${tool}, ${kind.replace('_', ' ')})`)
    .join(', ');
  throw new Conflict(
    open
      ? `Name a step to ${decision.name}: run ${id} waits on ${open}`
      : `Run ${id} has nothing to ${decision.name}: it waits for nobody`,
  );
}
