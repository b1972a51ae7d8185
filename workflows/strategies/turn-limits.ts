/** When a loop of turns must end, how the model is warned of that, and its last call. */
import { type Message, user } from '../../src/core/messages.js';
import type { Outcome, StopReason } from '../../src/core/run.js';
import type { OptionsOf } from '../../src/core/strategies.js';
import { withoutWarning } from '../../src/core/wording.js';
import { type Agent, ifUsable, type Reply } from '../agent.js';
import type { Repeats } from './repeats.js';

/** The turns of a loop that no option limits, such as a skill's. */
const USUAL_TURNS = { small: 20, capable: 60 };

export type Limits = Partial<OptionsOf<'tool-loop'>>;

export interface Attempt extends Outcome {
  history: Message[];
  /** @internal The arguments of the call that ended the loop. */
  finishedWith?: unknown;
}

export interface Turn {
  messages: Message[];
  repeats: Repeats;
  /** The last successful result or rejected answer: the answer of last resort. */
  latest: string;
}

function turnsOf(agent: Agent, { maxIterations }: Limits): number {
  return maxIterations ?? USUAL_TURNS[agent.small || agent.version < 2 ? 'small' : 'capable'];
}

export function limitAt(agent: Agent, turn: Turn, n: number, limits: Limits): StopReason | undefined {
  if (turn.repeats.count >= (limits.maxRepeats ?? 5)) return 'no_progress';
  return n > turnsOf(agent, limits) ? 'max_iterations' : undefined;
}

/** Tells the model after turn `n` that few are left: at a fifth of its turns or at 10, and before the last. */
export function warned(agent: Agent, messages: Message[], n: number, limits: Limits): Message[] {
  const turns = turnsOf(agent, limits);
  const [left, few] = [turns - n, Math.min(10, Math.round(turns / 5))];
  if (agent.version < 2) return messages;
  // A fork may have raised the limit that earlier warnings were about.
  const template = agent.say('fewTurns');
  if (left > Math.max(few, 1)) return messages.map((message) => withoutWarning(message, template));
  if (turns < 4 || (left !== few && left !== 1)) return messages;
  const last = messages.at(-1)!;
  return [
    ...messages.slice(0, -1),
    { ...last, content: `${last.content}\n${agent.say('fewTurns', { left })}` },
  ];
}

/** At a limit the model is asked once more, without tools. */
export async function lastCall(
  agent: Agent,
  turn: Turn,
  stopReason: StopReason,
  objection?: (reply: Reply) => string | undefined,
): Promise<Attempt> {
  const messages = [...turn.messages, user(agent.say('lastCall'))];
  const reply = await ifUsable(agent.ask('conclude', messages, { repairs: 0, objection }));
  return { answer: reply?.text ?? turn.latest, stopReason, history: reply?.history ?? turn.messages };
}
