import type { Activities, ToolInfo } from '../../src/core/steps.js';
import { sliceText } from '../../src/core/text.js';
import { DEFAULT_TOOL_TIMEOUT_MS, freeName, RESULT_LIMIT } from '../../src/core/tools.js';

/** A page leaves room for the line that says how to read on. */
const PAGE = RESULT_LIMIT - 200;

/** It is offered only where a prompt has lost a result: after a compaction, or late in a plan. */
export function resultReader(others: readonly ToolInfo[]): ToolInfo {
  return {
    name: freeName('read_result', others),
    description:
      'Read the whole result of an earlier step or call of this run, which is now shortened or summarised. It gives the result as it was then, and runs nothing again.',
    input: {
      type: 'object',
      properties: {
        id: { type: 'string', description: 'The id that you were given for it' },
        offset: { type: 'integer', minimum: 0, description: 'The character to start at' },
      },
      required: ['id'],
    },
    effect: 'read',
    timeoutMs: DEFAULT_TOOL_TIMEOUT_MS,
    readsResults: true,
    hidden: 'router',
  };
}

export function pageOf(
  result: string | undefined,
  offset: number,
): Awaited<ReturnType<Activities['readResult']>> {
  return result === undefined
    ? null
    : { text: sliceText(result, offset, offset + PAGE), length: result.length };
}
