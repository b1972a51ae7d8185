import { type Message, user } from '../../src/core/messages.js';
import type { Outcome, StopReason } from '../../src/core/run.js';
import type { OptionsOf } from '../../src/core/strategies.js';
import type { ToolResult } from '../../src/core/tools.js';
import { type Agent, ifUsable, type Reply } from '../agent.js';
import { onlyAnnounces } from '../text/announcement.js';
import { textToParse } from '../text/thinking.js';
import { countRepeats, NO_REPEATS, type Repeats } from './repeats.js';

export interface Attempt extends Outcome {
  history: Message[];
}

export interface Turn {
  messages: Message[];
  repeats: Repeats;
  /** The last successful result: the answer of last resort. */
  latest: string;
}

/** Native function calling: call the model, run its calls, append the results, until it answers in text. */
export function toolLoop(agent: Agent, options: OptionsOf<'tool-loop'>): Promise<Outcome> {
  return useTools(agent, agent.prompt(), options);
}

export function useTools(
  agent: Agent,
  messages: Message[],
  limits: Partial<OptionsOf<'tool-loop'>> = {},
): Promise<Attempt> {
  return agent.loop<Turn, Attempt>(
    'turn',
    { messages, repeats: NO_REPEATS, latest: '' },
    async (agent, turn, n) => {
      const limit = limitAt(turn, n, limits);
      if (limit) return { done: await lastCall(agent, turn, limit) };

      const objection = ({ calls, text }: Reply): string | undefined =>
        calls.length === 0 && agent.tools.length > 0 && onlyAnnounces(textToParse(agent, text))
          ? agent.say('nudge')
          : undefined;
      const { calls, text, history } = await agent.ask('think', turn.messages, {
        tools: agent.tools,
        objection,
      });
      if (calls.length === 0) return { done: { answer: text, stopReason: 'answered', history } };

      const results = await agent.call(calls);
      const repeats = countRepeats(
        turn.repeats,
        calls.map((call) => call.function),
        results,
      );
      const replies = results.map((result, index): Message => ({
        role: 'tool',
        tool_call_id: calls[index]!.id,
        content: shown(agent, result, repeats),
      }));
      const latest = results.findLast(({ status }) => status === 'ok')?.content ?? turn.latest;
      return { next: { messages: [...history, ...replies], repeats, latest } };
    },
  );
}

export function limitAt(
  turn: Turn,
  n: number,
  { maxIterations = 20, maxRepeats = 5 }: Partial<OptionsOf<'tool-loop'>>,
): StopReason | undefined {
  if (turn.repeats.count >= maxRepeats) return 'no_progress';
  return n > maxIterations ? 'max_iterations' : undefined;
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

/** A result as the model reads it. Chat completions have no field for an error, so the text must say it. */
export function shown(
  agent: Agent,
  { status, content, guarded }: ToolResult,
  repeats: Repeats = NO_REPEATS,
): string {
  if (status === 'error' && !guarded) return `${agent.say('error')} ${content}`;
  return repeats.count > 1 ? `${content}\n${agent.say('repeated')}` : content;
}
