import { user } from '../../src/core/messages.js';
import { ModelError, type Completion, type ModelRequest } from '../../src/core/model.js';
import { listModels, namesOf } from './catalog.js';
import type { Endpoint } from './endpoint.js';
import { TOOLS_IGNORED } from './usage.js';
import { PROBE_QUESTION, PROBE_TOOL } from './wording.js';

export interface Findings {
  errors: string[];
  warnings: string[];
}

const QUESTION: ModelRequest = { messages: [user(PROBE_QUESTION)], maxTokens: 16 };
/** However a template renders the probe's tool, it takes more tokens than this. */
const MIN_TOOL_TOKENS = 10;

/** Throws a ModelError for a fault that would block a run, and returns warnings for the rest. */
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
  const first = await ask(needsTools ? { ...QUESTION, tools: [PROBE_TOOL] } : QUESTION).catch(
    (error: unknown) => {
      throw others && error instanceof ModelError
        ? new ModelError(error.kind, `${error.message} It lists: ${others}.`)
        : error;
    },
  );
  const warnings =
    others && !endpoint.vendor ? [`${endpoint.url} answered for ${name}, but lists only: ${others}.`] : [];
  if (!needsTools || first.message.tool_calls || endpoint.vendor) return warnings;
  const unknown = `${endpoint.url} reports no usage, so it is unknown whether ${name} sees its tools.`;
  if (first.usage.estimated) return [...warnings, unknown];
  const { usage } = await ask(QUESTION);
  return first.usage.inputTokens - usage.inputTokens < MIN_TOOL_TOKENS
    ? [...warnings, TOOLS_IGNORED]
    : warnings;
}
