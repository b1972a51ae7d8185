import { canonicalJson, isRecord, parseJson } from '../../src/core/json.js';
import { digest } from '../../src/core/text.js';
import type { ToolResult } from '../../src/core/tools.js';
import type { Agent } from '../agent.js';
import { behavioursOf } from '../compat/behaviours.js';

const LONGEST_CYCLE = 50;

export interface Repeats {
  /** How many times in a row the latest turn, or cycle of turns, has made the same calls with the same results. */
  count: number;
  /** A digest of the latest turn. */
  of: string;
  /** Digests of the turns before it, latest first. */
  earlier?: string[];
  /** At index n: how many turns in a row have been the same as the turn n + 1 before them. */
  streaks?: number[];
}

export const NO_REPEATS: Repeats = { of: '', count: 0 };

interface Call {
  name: string;
  arguments: string;
}

export function countRepeats(
  agent: Agent,
  before: Repeats,
  calls: readonly Call[],
  results: readonly ToolResult[],
): Repeats {
  const succeeded = results.every(({ status }) => status === 'ok');
  const asked = calls.map((call) => [call.name, parseJson(call.arguments)]);
  const of = digest(canonicalJson([asked, results.map(({ status, content }) => [content, status])]));
  if (agent.version < 2) return countSameTurns(before, digest(canonicalJson([asked, results])), succeeded);
  if (succeeded && calls.some((call) => waits(agent, call))) return NO_REPEATS;

  const earlier = [before.of, ...(before.earlier ?? [])].slice(0, LONGEST_CYCLE);
  const streaks = earlier.map((turn, n) => (turn === of ? (before.streaks?.[n] ?? 0) + 1 : 0));
  const rounds = streaks.map((streak, n) => 1 + Math.floor(streak / (n + 1)));
  // A failure can be part of a cycle, but failures alone are for memory's guard to stop.
  return { of, earlier, streaks, count: succeeded ? Math.max(...rounds) : 0 };
}

/** To look again after a wait is polling, which is how a job sees progress that others make. */
function waits(agent: Agent, { name, arguments: given }: Call): boolean {
  const parsed = parseJson(given);
  const args = isRecord(parsed) ? parsed : {};
  if (behavioursOf(agent).tellsOwnToolsFromBuiltIns) return agent.callWaits(name, args);
  return name === 'wait' || (name === 'read_job' && Boolean(args.wait));
}

/** Version 1 saw only cycles of one turn. */
function countSameTurns(before: Repeats, of: string, succeeded: boolean): Repeats {
  return succeeded ? { of, count: of === before.of ? before.count + 1 : 1 } : NO_REPEATS;
}
