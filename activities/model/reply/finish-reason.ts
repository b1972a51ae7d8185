import { oneLine } from '../../../src/core/text.js';
import { ServerError } from '../transport/server-error.js';
import { FILTERED } from '../wording.js';
import type { Draft } from './draft.js';

/** What servers' finish reasons mean, in lower case. Gemini puts its own after a colon: `content_filter: RECITATION`. */
const MEANINGS = [
  [
    'whole',
    /^(stop|stop_sequence|end_turn|eos|eos_token|complete|completed|tool_calls?|tool_use|function_call)$/,
  ],
  ['cut', /^(length|max_tokens|model_length|model_context_window_exceeded)$/],
  ['invalid', /^schema_enforcement_failed$|^function_call_filter|malformed_/],
  [
    'filtered',
    /^(content_filter|refusal|safety|recitation|prohibited_content|sensitive|guardrail_intervened)/,
  ],
  ['failed', /^(error|abort|network_error|insufficient_system_resource)$/],
] as const;

/** Undefined for a reason that no known server gives. */
function meaningOf(reason: string): (typeof MEANINGS)[number][0] | undefined {
  return MEANINGS.find(([, pattern]) => pattern.test(reason.toLowerCase()))?.[0];
}

/** Notes why the server ended a reply. Throws a ServerError where the server itself gave up. */
export function finish(draft: Draft, reason: string): void {
  const meaning = meaningOf(reason);
  if (meaning === 'failed') throw new ServerError(`the reply ended with ${reason}`);
  draft.started = draft.finished = true;
  draft.finishReason = oneLine(reason, 100);
  draft.cut ||= meaning === 'cut';
  draft.invalid ||= meaning === 'invalid';
  if (meaning === 'filtered') draft.refusal ??= FILTERED;
}

/** A reply with an unknown reason is used, since some servers have a word of their own for a whole one. */
export function unknownReasonWarning({ finishReason, cut, refusal }: Draft): string | undefined {
  if (!finishReason || cut || refusal || meaningOf(finishReason)) return undefined;
  return `The server ended the reply with the unknown reason "${finishReason}", so it may be incomplete.`;
}
