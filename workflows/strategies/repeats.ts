import { canonicalJson, parseJson } from '../../src/core/json.js';
import { digest } from '../../src/core/text.js';
import type { ToolResult } from '../../src/core/tools.js';

/** How many turns in a row have made the same successful calls and got the same results. */
export interface Repeats {
  of: string;
  count: number;
}

export const NO_REPEATS: Repeats = { of: '', count: 0 };

export function countRepeats(
  before: Repeats,
  calls: readonly { name: string; arguments: string }[],
  results: readonly ToolResult[],
): Repeats {
  if (results.some(({ status }) => status !== 'ok')) return NO_REPEATS;
  const of = digest(canonicalJson([calls.map((call) => [call.name, parseJson(call.arguments)]), results]));
  return { of, count: of === before.of ? before.count + 1 : 1 };
}
