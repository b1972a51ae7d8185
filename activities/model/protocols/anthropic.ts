import Anthropic, { APIError, type ClientOptions } from '@anthropic-ai/sdk';
import { LRUCache } from 'lru-cache';
import type { JsonObject } from '../../../src/core/json.js';
import { asSent } from '../../../src/core/wire.js';
import { anthropicReader } from './anthropic-reader.js';
import type { Endpoint } from '../endpoint.js';
import type { SendOptions } from '../transport/exchange.js';
import { httpFetch } from '../transport/http.js';
import { outputSchema } from './output-schema.js';
import type { Call, Protocol } from './protocol.js';
import type { Quirk } from './quirks.js';
import { declaredTools } from './tool-schema.js';

/** Takes nothing from `process.env` or from a profile on disk. Each request brings its own key. */
class Client extends Anthropic {
  constructor(baseURL: string) {
    const quiet = { logLevel: 'off', openTelemetry: false } as const;
    super({ baseURL, apiKey: 'unused', ...quiet, maxRetries: 0, streamIdleTimeout: null, fetch: httpFetch });
    // No option stops the SDK from reading ANTHROPIC_CUSTOM_HEADERS.
    (Reflect.get(this, '_options') as ClientOptions).defaultHeaders = undefined;
  }

  /** Keeps a body that is not JSON too. */
  protected override makeStatusError(
    status: number,
    body: object | undefined,
    text: string | undefined,
    headers: Headers,
  ): APIError {
    return new APIError(status, body ?? { message: text }, text, headers);
  }
}

const clients = new LRUCache<string, Client>({ max: 50, memoMethod: (url) => new Client(url) });

export const anthropic: Protocol = {
  body,
  post: (endpoint, json, options) =>
    clients
      .memo(endpoint.url)
      .messages.create(json as unknown as Anthropic.MessageCreateParams, withKey(endpoint, options))
      .asResponse(),
  listModels: (endpoint, { query, ...options }) =>
    clients
      .memo(endpoint.url)
      .models.list({ ...query, limit: 1000 }, withKey(endpoint, options))
      .asResponse(),
  reader: anthropicReader,
};

/** The SDK sends a bearer token. Compatible servers may know only the older header. */
function withKey<Options extends Pick<SendOptions, 'headers'>>(
  { vendor, apiKey }: Endpoint,
  options: Options,
): Options {
  return vendor || !apiKey ? options : { ...options, headers: { 'x-api-key': apiKey, ...options.headers } };
}

function body(call: Call, quirks: Quirk[]): JsonObject {
  const { endpoint, temperature } = call;
  const has = (quirk: Quirk): boolean => quirks.includes(quirk);
  const json: JsonObject = {
    model: call.model,
    ...asSent(call.messages, { protocol: 'anthropic', flags: quirks }),
  };
  if (call.maxTokens) json.max_tokens = call.maxTokens;
  if (!has('no_cache')) json.cache_control = { type: 'ephemeral' };
  const tools = declaredTools(call, Boolean(endpoint.vendor) || has('declare_tools'));
  if (tools.length > 0) {
    json.tools = tools.map(({ name, description, schema }) => ({ name, description, input_schema: schema }));
    if (!call.tools?.length) json.tool_choice = { type: 'none' };
  }
  const schema = call.schema && !has('no_json_schema') && outputSchema(call.schema, 'anthropic');
  if (schema) json.output_config = { format: { type: 'json_schema', schema } };
  if (temperature !== undefined && !has('no_temperature')) json.temperature = Math.min(temperature, 1);
  const stops = call.stop?.filter((marker) => marker.trim()) ?? [];
  if (stops.length > 0 && !has('no_stop')) json.stop_sequences = stops;
  if (endpoint.settings.stream !== false && !has('no_stream')) json.stream = true;
  return json;
}
