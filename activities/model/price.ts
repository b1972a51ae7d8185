import { LRUCache } from 'lru-cache';
import type { Listing, ModelInfo } from '../../src/core/model.js';
import type { TokenCounts } from './reply/draft.js';
import type { Endpoint } from './endpoint.js';

interface Tariff {
  price: ModelInfo['price'];
  tiers?: ModelInfo['tiers'];
  contextTokens?: number;
  cost(tokens: TokenCounts): number | null;
}

const MILLION = 1_000_000;
const UNPRICED: Tariff = { price: null, cost: () => null };
const listed = new LRUCache<string, Tariff>({ max: 200 });

/** The agent file's price, else the price library's for that model at that service, else the endpoint's own. */
export async function tariffFor(
  { settings, url }: Endpoint,
  name: string,
  listing?: Listing,
): Promise<Tariff> {
  const hosted =
    (settings.provider === 'openai' || settings.provider === 'anthropic') && url.startsWith('https:');
  const key = `${url} ${name}`;
  const tariff = hosted ? (listed.get(key) ?? (await lookUp(url, name))) : UNPRICED;
  if (hosted) listed.set(key, tariff);
  const flat: Listing['price'] = settings.price ?? (tariff.price ? undefined : listing?.price);
  if (!flat) return tariff;
  const { input, output, cachedInput = input, cacheWrite = input } = flat;
  return {
    price: { input, output },
    contextTokens: tariff.contextTokens,
    cost: ({ input: all, cached = 0, cacheWrites = 0, output: written }) =>
      ((all - cached - cacheWrites) * input +
        cacheWrites * cacheWrite +
        cached * cachedInput +
        written * output) /
      MILLION,
  };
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
  if (sample?.model_price.input_mtok === undefined) return { ...UNPRICED, contextTokens };
  const priceAt = (input: number): { input: number; output: number } => {
    const { input_price, output_price } = quote({ input, output: MILLION })!;
    const rounded = (usd: number): number => Number(usd.toPrecision(10));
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
