import { user } from '../../src/core/messages.js';
import { ModelError, type Completion, type ModelRequest } from '../../src/core/model.js';
import { type Abilities, tryAbilities } from './abilities.js';
import { listModels, namesOf } from './catalog.js';
import type { Endpoint } from './endpoint.js';
import { describe, knownWindow, type Located } from './traits.js';
import { TOOLS_IGNORED } from './usage.js';
import { PROBE_QUESTION, PROBE_TOOL } from './wording.js';

export interface Needs {
  /** How many tools the agent offers to this model. */
  tools: number;
  deep?: boolean;
}

export interface Findings {
  errors: string[];
  warnings: string[];
  /** What a deep check saw. */
  can?: Abilities;
}

export type Ask = (request: ModelRequest) => Promise<Completion>;

const QUESTION: ModelRequest = { messages: [user(PROBE_QUESTION)], maxTokens: 16 };
/** However a template renders the probe's tool, it takes more tokens than this. */
const MIN_TOOL_TOKENS = 10;
const USEFUL_WINDOW = 8192;
const MOST_TOOLS = 128;

/** Throws a ModelError where the endpoint cannot be used at all. */
export async function probeModel(located: Located, needs: Needs, ask: Ask): Promise<Findings> {
  const { endpoint, name } = located;
  const isLocal = endpoint.settings.provider === 'local';
  const quick = isLocal ? [] : await tryEndpoint(endpoint, name, needs.tools > 0 && !needs.deep, ask);
  const {
    errors = [],
    warnings = [],
    can,
  } = needs.deep ? await tryAbilities(name, needs.tools > 0, ask) : {};
  warnings.unshift(...quick, ...(await guessesOf(located)));
  if (needs.tools > MOST_TOOLS) {
    const atOpenAi = endpoint.vendor && endpoint.protocol !== 'anthropic';
    (atOpenAi ? errors : warnings).push(
      `The agent offers ${needs.tools} tools, and ${atOpenAi ? 'OpenAI takes' : 'many services take'} at most ${MOST_TOOLS}. Choose among an MCP server's with its tools key, or turn on aids.toolRouter.`,
    );
  }
  return { errors, warnings, ...(can && { can }) };
}

/** What perdure has to assume about a model, and how to tell it. */
async function guessesOf(located: Located): Promise<string[]> {
  const { endpoint, name } = located;
  const { provider, contextTokens: given } = endpoint.settings;
  const { contextTokens, price } = await describe(located);
  const guesses: string[] = [];
  const raise = 'To raise it, start Ollama with OLLAMA_CONTEXT_LENGTH.';
  if ((await knownWindow(located)) === undefined) {
    const remedy = provider === 'ollama' ? ` to the server's. ${raise}` : '.';
    guesses.push(
      `The window of ${name} is unknown, so ${contextTokens} tokens is a guess. Set model.contextTokens${remedy}`,
    );
  } else if (provider === 'ollama' && contextTokens < (given ?? USEFUL_WINDOW)) {
    const wish = given ? `, not the ${given} of model.contextTokens` : '';
    guesses.push(`Ollama gives ${name} a window of ${contextTokens} tokens${wish}. ${raise}`);
  }
  if (!price && endpoint.url.startsWith('https:') && provider !== 'ollama')
    guesses.push(`The price of ${name} is unknown, so its runs show no cost. Set model.price.`);
  return guesses;
}

async function tryEndpoint(
  endpoint: Endpoint,
  name: string,
  needsTools: boolean,
  ask: Ask,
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
