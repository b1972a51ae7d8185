import type { JsonObject } from '../../../src/core/json.js';
import type { WireFlag } from '../../../src/core/wire.js';
import { isOverflow } from '../transport/classify.js';
import type { ServerError } from '../transport/server-error.js';

/** A way in which requests to one model differ from the usual ones. */
export type Quirk =
  | WireFlag
  | 'other_max_tokens'
  | 'no_temperature'
  | 'no_stop'
  | 'no_stream_options'
  | 'no_stream'
  | 'no_reasoning_effort'
  | 'no_json_schema'
  | 'no_json_object'
  | 'declare_tools';

/** A quirk applies where the server's error matches `words` and the refused request's JSON matches `sent`. */
type Rule = [quirk: Quirk, words: RegExp, sent: RegExp];

const FORMAT = /response.format|json.(schema|object|mode)|output_config|structured output|grammar/i;
const EMPTY = /\bcontent\b(?! (policy|filter|management))|\bempty\b/i;

const RULES: Rule[] = [
  ['no_reasoning_effort', /reasoning_effort.*'none'/, /"tools":/],
  ['no_temperature', /temperature/i, /"temperature":/],
  ['no_stop', /\bstop(_sequences)?\b/i, /"stop(_sequences)?":/],
  ['no_stream_options', /stream_options|include_usage/i, /"stream_options":/],
  ['no_stream', /(?<!up)stream(ing)?\b/i, /"stream":true/],
  ['no_cache', /cache_control/, /"cache_control":/],
  ['no_json_schema', FORMAT, /"type":"json_schema"/],
  ['no_json_object', FORMAT, /"type":"json_object"/],
  [
    'fill_reasoning',
    /^(?=.*reasoning_content)(?=.*(missing|passed back|required|lack))/is,
    /"role":"assistant"/,
  ],
  ['no_reasoning', /reasoning|thinking/i, /"reasoning(_content|_details)?":|"type":"(redacted_)?thinking"/],
  ['no_extra_content', /extra_content/, /"extra_content":/],
  ['short_ids', /tool.call.{0,8}\bid\b.*(length|too long)/i, /"tool_call_id":/],
  ['declare_tools', /\btools\b|toolConfig/, /^(?!.*"tools":).*"tool_(call|use)_id":/s],
  ['null_content', EMPTY, /"content":"(\s|\\n)*"/],
  ['fill_content', EMPTY, /"content":null/],
];

/** The one change that may get a refused request accepted. No quirk is offered twice. */
export function quirkFor(error: ServerError, body: JsonObject, known: readonly Quirk[]): Quirk | undefined {
  const refused =
    [400, 422].includes(error.status) ||
    (error.status >= 500 && /unsupported|not support/i.test(error.message));
  if (!refused || isOverflow(error)) return undefined;
  const sent = JSON.stringify(body);
  const cap = 'max_tokens' in body ? 'max_tokens' : 'max_completion_tokens';
  // A cap that is merely too high is for the user to lower: under its other name it may be ignored.
  const tooHigh = /too (large|high|big)|at most|maximum|less than|range|[<>]/i.test(error.message);
  const swap: Rule[] = tooHigh
    ? []
    : [['other_max_tokens', new RegExp(`\\b${cap}\\b`), new RegExp(`"${cap}":`)]];
  // The parameter that the server names is a surer sign than its prose.
  for (const words of [error.fields.param, error.message]) {
    if (typeof words !== 'string') continue;
    const rule = [...swap, ...RULES].find(
      ([quirk, named, held]) => !known.includes(quirk) && named.test(words) && held.test(sent),
    );
    if (rule) return rule[0];
  }
  return undefined;
}

/** Whether a refusal was about this one request, and so says nothing of the next. */
export function isOneOff({ message }: ServerError): boolean {
  return /invalid schema|too (complex|large|many)|must contain the word|signature|cannot be (modified|combined)/i.test(
    message,
  );
}
