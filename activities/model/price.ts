import { LRUCache } from 'lru-cache';
import type { Price } from '../../src/core/model-config.js';
import type { Listing, ModelInfo } from '../../src/core/model.js';
import type { TokenCounts } from './reply/draft.js';
import type { Endpoint } from './endpoint.js';
import { newerPrice } from './newer-models.js';

interface Tariff {
  price: ModelInfo['price'];
  tiers?: ModelInfo['tiers'];
  contextTokens?: number;
  cost(this: void, tokens: TokenCounts, serviceTier?: string): number | null;
}

const MILLION = 1_000_000;
const UNPRICED: Tariff = { price: null, cost: () => null };
/** What a service tier costs, as a multiple of the standard one. `fast` is the newer name of `priority`. */
const SERVICE_TIERS = new Map<unknown, number>(
  Object.entries({ flex: 0.5, batch: 0.5, priority: 2, fast: 2, ultrafast: 6 }),
);
/** OpenAI's regional addresses charge a tenth more for the models since March 2026. */
const REGIONAL = {
  prefix: /(?<=^https:\/\/)[a-z]{2}\.(?=api\.openai\.com)/,
  models: /^gpt-(5\.[4-9]|[6-9])/,
  factor: 1.1,
};
const listed = new LRUCache<string, Tariff>({ max: 200 });

/**
 * What calls to a model cost. `price` and `tiers` are those of the service tier that the agent file asks for, and
 * `cost` goes by the one that the reply names.
 */
export async function tariffFor(endpoint: Endpoint, name: string, listing?: Listing): Promise<Tariff> {
  const standard = await standardTariff(endpoint, name, listing);
  const { url, settings, protocol } = endpoint;
  // Groq's flex tier costs what its standard one does.
  if (url.startsWith('https://api.groq.com/')) return standard;
  const asked = settings.body?.[protocol === 'anthropic' ? 'speed' : 'service_tier'];
  const atTier = (tier: unknown): Tariff => scaled(standard, SERVICE_TIERS.get(tier) ?? 1);
  return {
    ...atTier(asked),
    cost: (tokens, served) => atTier(served && served !== 'auto' ? served : asked).cost(tokens),
  };
}

/** The agent file's price, else the listed one for that model at that service, else the endpoint's own. */
async function standardTariff({ settings, url }: Endpoint, name: string, listing?: Listing): Promise<Tariff> {
  const hosted =
    (settings.provider === 'openai' || settings.provider === 'anthropic') && url.startsWith('https:');
  const key = `${url} ${name}`;
  const tariff = hosted
    ? (listed.get(key) ?? (await lookUp(url.replace(REGIONAL.prefix, ''), name)))
    : UNPRICED;
  if (hosted) listed.set(key, tariff);
  const given = settings.price ?? (tariff.price ? undefined : listing?.price);
  if (given) return { ...tariffOf(given), contextTokens: tariff.contextTokens };
  return REGIONAL.prefix.test(url) && REGIONAL.models.test(name) ? scaled(tariff, REGIONAL.factor) : tariff;
}

function tariffOf(price: Price): Tariff {
  const tiers = price.tiers?.toSorted((a, b) => a.above - b.above);
  return {
    price: { input: price.input, output: price.output },
    tiers: tiers?.map(({ above, input, output }) => ({ above, input, output })),
    cost({ input: all, cached = 0, cacheWrites = 0, output: written }) {
      const rates = tiers?.findLast(({ above }) => all > above) ?? price;
      const { input, output, cachedInput = input, cacheWrite = input } = rates;
      const fresh = all - cached - cacheWrites;
      return (fresh * input + cacheWrites * cacheWrite + cached * cachedInput + written * output) / MILLION;
    },
  };
}

function scaled(tariff: Tariff, factor: number): Tariff {
  if (!tariff.price || factor === 1) return tariff;
  const times = <Rates extends Price>(rates: Rates): Rates => ({
    ...rates,
    input: rounded(rates.input * factor),
    output: rounded(rates.output * factor),
  });
  return {
    ...tariff,
    price: times(tariff.price),
    tiers: tariff.tiers?.map(times),
    cost: (tokens) => tariff.cost(tokens)! * factor,
  };
}

function rounded(usd: number): number {
  return Number(usd.toPrecision(10));
}

/** The address decides whose prices apply: a self-hosted model may bear any name. */
async function lookUp(url: string, name: string): Promise<Tariff> {
  const { calcPrice, findProvider } = await import('@pydantic/genai-prices');
  const provider = findProvider({ providerApiUrl: url });
  // Modal's addresses also serve its users' own deployments.
  if (!provider || provider.id === 'modal') return UNPRICED;
  // The library's patterns match any host that merely starts like the service's.
  if (!new RegExp(`^(?:${provider.api_pattern})(?:(?<=[/.])|/|$)`).test(url)) return UNPRICED;
  const quote = ({ input, output, cached, cacheWrites }: TokenCounts): ReturnType<typeof calcPrice> =>
    calcPrice(
      {
        input_tokens: input,
        output_tokens: output,
        cache_read_tokens: cached ?? 0,
        cache_write_tokens: cacheWrites ?? 0,
      },
      name,
      { providerId: provider.id },
    );
  const sample = quote({ input: 1000, output: 1000 });
  const contextTokens = sample?.model.context_window;
  if (sample?.model_price.input_mtok === undefined) {
    const newer = newerPrice(provider.id, name);
    return { ...(newer ? tariffOf(newer) : UNPRICED), contextTokens };
  }
  const priceAt = (input: number): { input: number; output: number } => {
    const { input_price, output_price } = quote({ input, output: MILLION })!;
    return { input: rounded((input_price * MILLION) / input), output: rounded(output_price) };
  };
  const { input_mtok: rate } = sample.model_price;
  const tiers =
    typeof rate === 'object'
      ? rate.tiers.map(({ start }) => ({ above: start, ...priceAt(start + 1) }))
      : undefined;
  return {
    price: priceAt(1000),
    tiers,
    contextTokens,
    cost: (tokens) => quote(tokens)?.total_price ?? null,
  };
}
