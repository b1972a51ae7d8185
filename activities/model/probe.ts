import { user } from '../../src/core/messages.js';
import { ModelError, type Completion, type ModelRequest } from '../../src/core/model.js';
import type { ToolSpec } from '../../src/core/tools.js';
import { listModels, namesOf } from './catalog.js';
import type { Endpoint } from './endpoint.js';
import { TOOLS_IGNORED } from './usage.js';

export interface Findings {
  errors: string[];
  warnings: string[];
}

const QUESTION: ModelRequest = { messages: [user('Say OK.')], maxTokens: 16 };
const TOOL: ToolSpec = {
  name: 'get_time',
  description: 'Gives the current date and the time of day in a time zone',
  input: { type: 'object', properties: { zone: { type: 'string' } }, required: ['zone'] },
};
/** However a template renders the tool above, it takes more tokens than this. */
const MIN_TOOL_TOKENS = 10;

/** Throws a ModelError for a fault that would block a run, and returns the doubts. */
export async function probeModel(
  endpoint: Endpoint,
  name: string,
  needsTools: boolean,
  ask: (request: ModelRequest) => Promise<Completion>,
): Promise<string[]> {
  const models = await listModels(endpoint);
  const listed = models?.some((model) => model.name === name || model.name === `${name}:latest`);
  if (listed && !needsTools) return [];

  // A list may leave out aliases, so only a request proves that a name is unknown.
  const others = models?.length && !listed ? namesOf(models) : '';
  const first = await ask(needsTools ? { ...QUESTION, tools: [TOOL] } : QUESTION).catch((error: unknown) => {
    throw others && error instanceof ModelError
      ? new ModelError(error.kind, `${error.message} It lists: ${others}.`)
      : error;
  });
  const warnings =
    others && !endpoint.vendor ? [`${endpoint.url} answered for ${name}, but lists only: ${others}.`] : [];
  if (!needsTools || first.message.tool_calls || endpoint.vendor) return warnings;
  if (first.usage.estimated)
    return [
      ...warnings,
      `${endpoint.url} reports no usage, so it is unknown whether ${name} sees its tools.`,
    ];
  const { usage } = await ask(QUESTION);
  return first.usage.inputTokens - usage.inputTokens < MIN_TOOL_TOKENS
    ? [...warnings, TOOLS_IGNORED]
    : warnings;
}
