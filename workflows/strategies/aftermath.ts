/** The facts that Reflexion's failed episodes leave to the next one, beside the reflections on them. */
import type { Verdict } from '../../src/core/checks.js';
import { clip, digest, oneLine } from '../../src/core/text.js';
import type { Agent } from '../agent.js';
import { listFailures } from '../text/prompt-parts.js';
import type { Attempt } from './turn-limits.js';

/** In characters. They join the system prompt, which is never clipped to fit. */
const ROOM = { small: { failures: 1000, calls: 5 }, capable: { failures: 10_000, calls: 40 } };
const KEPT_ANSWERS = 100;

export interface Aftermath {
  /** Of the last episode. */
  failures: string;
  /** The calls of all episodes that may have changed something, each once. */
  changes: string[];
  /** Digests of the rejected answers. */
  answers: string[];
  /** The last episode's answer, if an earlier one gave it too. */
  repeated?: string;
}

export function aftermathOf(
  agent: Agent,
  attempt: Attempt | undefined,
  { failures }: Verdict,
  before: Aftermath | undefined,
): Aftermath {
  const { changes = [], answers = [] } = before ?? {};
  const room = ROOM[agent.small ? 'small' : 'capable'];
  const calls = (attempt?.history ?? [])
    .flatMap((message) => (message.role === 'assistant' && message.tool_calls) || [])
    .filter((call) => !agent.onlyReads(call.function.name))
    .map((call) => `${call.function.name} ${oneLine(call.function.arguments, 160)}`);
  const answer = oneLine(attempt?.answer ?? '', 100_000);
  // After new changes, the same closing words stand for different work.
  const sameWork = calls.every((call) => changes.includes(call));
  return {
    failures: clip(listFailures(failures), room.failures),
    changes: [...new Set([...changes, ...calls])].slice(-room.calls),
    answers: [...answers, digest(answer)].slice(-KEPT_ANSWERS),
    repeated: answer && sameWork && answers.includes(digest(answer)) ? clip(answer, 500) : undefined,
  };
}

export function describeAftermath(
  agent: Agent,
  aftermath: Aftermath | undefined,
  filesReset: boolean,
): string[] {
  if (!aftermath) return [];
  const { failures, changes } = aftermath;
  return [
    agent.say('lastFailures', { failures }),
    ...(changes.length > 0
      ? [agent.say(filesReset ? 'filesReset' : 'notUndone', { calls: changes.join('\n') })]
      : []),
    ...repeatWarning(agent, aftermath),
  ];
}

export function repeatWarning(agent: Agent, aftermath: Aftermath | undefined): string[] {
  return aftermath?.repeated ? [agent.say('sameAnswer', { answer: aftermath.repeated })] : [];
}
