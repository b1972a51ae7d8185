import type { Listing, ModelInfo } from '../../src/core/model.js';
import { isSmall } from '../../src/core/provider.js';
import type { Endpoint, Settings } from './endpoint.js';
import { familyWindow } from './newer-models.js';
import { tariffFor } from './price.js';

const DEFAULT_WINDOW = 128_000;
const OLLAMA_WINDOW = 4096;

/** The families that reason unless told not to. GPT-5.1 to 5.4 do so only when given an effort. */
const THINKERS =
  /claude-[a-z]+-[5-9]|gpt-(5(?!\.[1-4]\b)|[6-9]|oss)(?!.*chat)|(^|\/)o[134]\b|gemini-(2\.5|[3-9])|deepseek-(r1|reasoner)|qwq|thinking/i;

/** These think even at their least effort. */
const ALWAYS_THINK =
  /claude-(fable|mythos|opus-5[-.][5-9]\b|sonnet-5[-.][6-9]\b)|gpt-6(\.\d+)?-astra|gpt-6\.\d+-sol/i;

/** The families that take pictures. */
const SEERS =
  /claude-(?!2|instant)|gpt-(4o|4\.[15]|4-turbo|[5-9])(?!.*(audio|realtime|search))|(^|\/)(o[13](?!-mini)|o4)\b|gemini-|gemma-?[34](?![:-](1b|270m)|n)|llama-?4|llava|pixtral|vision|[\d.-]vl\b/i;

/** These refuse any temperature while they think. */
const FIXED_TEMPERATURE = /claude-|gpt-\d|(^|\/)o[134]\b/i;

/** A model at its endpoint, with what the endpoint has said of it. */
export interface Located {
  endpoint: Endpoint;
  name: string;
  listing?: Listing;
}

function thinks({ effort }: Settings, name: string, listing?: Listing): boolean {
  return effort ? effort !== 'none' || ALWAYS_THINK.test(name) : (listing?.thinks ?? THINKERS.test(name));
}

/** A strategy's temperature is only a wish, so it is not sent where it would be refused. */
export function takesTemperature({ name, thinks }: ModelInfo): boolean {
  return !(thinks && FIXED_TEMPERATURE.test(name));
}

/** The window, where anything but a guess is known. */
export async function knownWindow(located: Located): Promise<number | undefined> {
  const { endpoint, name } = located;
  return (
    (await statedWindow(located)) ??
    (endpoint.settings.provider === 'ollama' ? undefined : familyWindow(name))
  );
}

/** The window that the agent file, the endpoint or the price library gives for this very model. */
async function statedWindow({ endpoint, name, listing }: Located): Promise<number | undefined> {
  const { provider, contextTokens } = endpoint.settings;
  const listed = listing?.contextTokens;
  // Ollama drops what passes its own window in silence, whatever the agent file says.
  if (provider === 'ollama' && contextTokens && listed) return Math.min(contextTokens, listed);
  return contextTokens ?? listed ?? (await tariffFor(endpoint, name)).contextTokens;
}

/** Whether the endpoint may know what nothing else has said: the window, or a hosted model's price. */
export async function isWorthAsking(located: Located): Promise<boolean> {
  const { endpoint, name, listing } = located;
  if (endpoint.settings.provider === 'ollama') return true;
  if (listing) return false;
  const unpriced = endpoint.url.startsWith('https:') && !(await tariffFor(endpoint, name)).price;
  return unpriced || (await statedWindow(located)) === undefined;
}

/** The agent file wins over the endpoint's list and the price library. */
export async function describe(located: Located): Promise<ModelInfo> {
  const { endpoint, name, listing } = located;
  const { settings, protocol } = endpoint;
  const { provider, maxTokens } = settings;
  const { price, tiers } = await tariffFor(endpoint, name, listing);
  return {
    provider,
    name,
    contextTokens: (await knownWindow(located)) ?? (provider === 'ollama' ? OLLAMA_WINDOW : DEFAULT_WINDOW),
    ...(maxTokens && { maxTokens }),
    price,
    ...(tiers && { tiers }),
    ...(provider !== 'local' && (settings.images ?? SEERS.test(name)) && { images: true }),
    small: isSmall(settings, provider),
    ...(thinks(settings, name, listing) && { thinks: true }),
    ...(protocol === 'responses' && { api: protocol }),
    ...(listing && provider !== 'local' && Object.keys(listing).length > 1 && { listing }),
  };
}
