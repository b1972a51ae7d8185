import type { z } from 'zod';
import { attached } from '../../src/core/attachments.js';
import { explain } from '../../src/core/errors.js';
import { parseJson } from '../../src/core/json.js';
import { type Message, type ToolCall, user } from '../../src/core/messages.js';
import type { Outcome, StopReason } from '../../src/core/run.js';
import type { OptionsOf } from '../../src/core/strategies.js';
import type { ToolResult, ToolSpec } from '../../src/core/tools.js';
import { withoutWarning } from '../../src/core/wording.js';
import { type Agent, type AskOptions, ifUsable, type Reply } from '../agent.js';
import { onlyAnnounces } from '../text/announcement.js';
import { textToParse } from '../text/thinking.js';
import { countRepeats, NO_REPEATS, type Repeats } from './repeats.js';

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

interface Setting {
  /** The loop's answer is the run's, so the loop goes on if the runtime's review asks for that. */
  final?: boolean;
  /** What the model is offered: the agent's tools unless said. */
  tools?(agent: Agent): readonly ToolSpec[];
  /** A call of this name runs no tool, and ends the loop. */
  finish?: { name: string; shape: z.ZodType };
}

/** Native function calling: call the model, run its calls, append the results, until it answers in text. */
export function toolLoop(agent: Agent, options: OptionsOf<'tool-loop'>): Promise<Outcome> {
  return takeTurns(agent, agent.prompt(), options, { final: agent.version >= 2 });
}

export function useTools(agent: Agent, messages: Message[], limits: Limits = {}): Promise<Attempt> {
  return takeTurns(agent, messages, limits, {});
}

export function takeTurns(
  agent: Agent,
  messages: Message[],
  limits: Limits,
  setting: Setting,
): Promise<Attempt> {
  const { final, finish } = setting;
  return agent.loop<Turn, Attempt>(
    'turn',
    { messages, repeats: NO_REPEATS, latest: '' },
    async (agent, turn, n) => {
      const limit = limitAt(agent, turn, n, limits);
      if (limit) return { done: await lastCall(agent, turn, limit) };

      const tools = setting.tools?.(agent) ?? agent.tools;
      const { calls, text, history } = await agent.ask('think', turn.messages, { tools, ...nudging(agent) });
      if (calls.length === 0) {
        const review = final ? await agent.review(text) : undefined;
        if (!review?.goOn)
          return { done: { answer: text, stopReason: review?.stopReason ?? 'answered', history } };
        return { next: { messages: [...history, ...review.goOn], repeats: NO_REPEATS, latest: text } };
      }

      const work = calls.filter((call) => call.function.name !== finish?.name);
      const results = await agent.callWithPaths(work);
      const endings = calls.filter((call) => !work.includes(call));
      const ending = finish && endings[0] && readEnding(agent, finish.shape, endings[0], results);
      if (ending && 'value' in ending)
        return { done: { answer: text, stopReason: 'answered', history, finishedWith: ending.value } };

      const repeats = countRepeats(
        agent,
        turn.repeats,
        work.map((call) => call.function),
        results,
      );
      const replies = [
        ...toolMessages(agent, work, results, repeats),
        ...endings.map(({ id }): Message => ({ role: 'tool', tool_call_id: id, content: ending!.refusal })),
      ];
      const latest = results.findLast(({ status }) => status === 'ok')?.content ?? turn.latest;
      return { next: { messages: warned(agent, [...history, ...replies], n, limits), repeats, latest } };
    },
  );
}

/** A reply that only announces work is nudged. It may be the answer all the same, which version 1 then lost. */
function nudging(agent: Agent): AskOptions {
  const nudge = ({ calls, text }: Reply): string | undefined =>
    calls.length === 0 && agent.tools.length > 0 && onlyAnnounces(textToParse(agent, text))
      ? agent.say('nudge')
      : undefined;
  return agent.version < 2 ? { objection: nudge } : { doubt: nudge };
}

/** The model wrote its ending before it saw the results of the calls beside it, so those must have succeeded. */
function readEnding(
  agent: Agent,
  shape: z.ZodType,
  call: ToolCall,
  results: readonly ToolResult[],
): { value: unknown } | { refusal: string } {
  const { data, error } = shape.safeParse(parseJson(call.function.arguments));
  if (!error && results.every(({ status }) => status === 'ok')) return { value: data };
  return {
    refusal: agent.say('notFinished', { problem: error ? explain(error) : agent.say('otherCallFailed') }),
  };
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

export function toolMessages(
  agent: Agent,
  calls: readonly ToolCall[],
  results: readonly ToolResult[],
  repeats?: Repeats,
): Message[] {
  return results.map((result, index) => ({
    role: 'tool',
    tool_call_id: calls[index]!.id,
    content: shown(agent, result, repeats),
    ...attached(result.attachments),
    ...(result.path && { path: result.path }),
  }));
}

/** @internal A result as the model reads it. Chat completions have no field for an error, so the text must say it. */
export function shown(
  agent: Agent,
  { status, content, text = content, guarded }: ToolResult,
  repeats: Repeats = NO_REPEATS,
): string {
  if (status === 'error' && !guarded) return `${agent.say('error')} ${text}`;
  return repeats.count > 1 ? `${text}\n${agent.say('repeated')}` : text;
}
