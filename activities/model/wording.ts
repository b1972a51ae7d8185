// The text that this folder shows to a model. Most of it explains, on a repair turn, why a reply was unusable.
import type { ReplyProblem } from '../../src/core/model.js';
import { oneLine } from '../../src/core/text.js';
import type { ToolSpec } from '../../src/core/tools.js';

const truncated = (detail: string): ReplyProblem => ({ kind: 'truncated', detail });
const malformed = (detail: string): ReplyProblem => ({ kind: 'malformed_call', detail });
const empty = (detail: string): ReplyProblem => ({ kind: 'empty', detail });

export const inexactNumber = (written: string): string =>
  `the number ${oneLine(written, 80)} cannot be passed on exactly. Give it as a string if the schema allows one, and never round it`;

export const PROBLEMS = {
  cut: truncated('The reply was cut off at the token limit. Be briefer.'),
  cutCall: truncated('The tool call was cut off before its end, so it was not run. Use shorter arguments.'),
  oversized: truncated('The reply passed the limit of 400 KB. Be briefer.'),
  noTools: malformed('No tools are available now. Reply without calling one.'),
  brokenCall: malformed('The tool call is incomplete or not well formed, so it was not run.'),
  offSchema: malformed('The reply did not fit its schema, so it was discarded and no call was run.'),
  tooManyCalls: (most: number): ReplyProblem => malformed(`Make at most ${most} tool calls in one reply.`),
  notAnObject: (name: string, given: string): ReplyProblem =>
    malformed(`The arguments of ${name} are not a JSON object: ${oneLine(given, 200)}`),
  inexactArgument: (written: string): ReplyProblem =>
    malformed(`No call was run: ${inexactNumber(written)}.`),
  noSuchTool(name: string, tools: readonly ToolSpec[]): ReplyProblem {
    const fault = name.trim() ? `There is no tool named ${oneLine(name, 80)}.` : 'A tool call has no name.';
    return malformed(`${fault} The tools are: ${oneLine(tools.map((tool) => tool.name).join(', '), 1000)}.`);
  },
  onlyReasoning: empty('The reply held only reasoning, and no answer.'),
  empty: empty('The reply was empty.'),
  emptyAfterLongPrompt: (tokens: number): ReplyProblem =>
    empty(
      `The reply was empty. The prompt, of about ${tokens} tokens, may overflow the model's context window.`,
    ),
  refused: (why: string): ReplyProblem => ({
    kind: 'refused',
    detail: `The model refused: ${oneLine(why, 500)}`,
  }),
};
export const STOPPED = 'the provider stopped the reply';
export const FILTERED = "the provider's content filter stopped the reply";
export const NO_JSON = 'the reply holds no JSON';
export const WITHDRAWN_TOOL = 'No longer available.';

export const PROBE_QUESTION = 'Say OK.';
export const PROBE_TOOL: ToolSpec = {
  name: 'get_time',
  description: 'Gives the current date and the time of day in a time zone',
  input: { type: 'object', properties: { zone: { type: 'string' } }, required: ['zone'] },
};
export const PROBE_CALL = 'Call get_time to find the time in the zone Europe/Oslo.';
export const PROBE_SCHEMA = {
  type: 'object',
  properties: { city: { type: 'string' }, capital: { type: 'boolean' } },
  required: ['city', 'capital'],
};
export const PROBE_JSON = `Name a city in Norway, and say whether it is the capital. Reply only with JSON that fits this schema: ${JSON.stringify(PROBE_SCHEMA)}`;
