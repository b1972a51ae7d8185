import OpenAI from 'openai';
import type { JsonObject, JsonSchema } from '../../../src/core/json.js';
import { asSent } from '../../../src/core/wire.js';
import { headersNamedIn, type SdkOptions } from '../transport/exchange.js';
import type { Call } from './index.js';
import { outputSchema } from './output-schema.js';
import { effortOf, type Quirk } from './quirks.js';
import { declaredTools } from './tool-schema.js';

export { reader } from './openai-reader.js';

const MAX_STOPS = 4;

/** Each of these options would otherwise be read from `process.env`. */
export function sdk({ client }: SdkOptions): OpenAI {
  const defaultHeaders = headersNamedIn('OPENAI_CUSTOM_HEADERS', null);
  return new OpenAI({ ...client, adminAPIKey: null, organization: null, project: null, defaultHeaders });
}

export function post(json: object, options: SdkOptions): Promise<Response> {
  const { completions } = sdk(options).chat;
  return completions.create(json as OpenAI.ChatCompletionCreateParams, options.request).asResponse();
}

export function listModels(options: SdkOptions): Promise<Response> {
  return sdk(options).models.list(options.request).asResponse();
}

export function body(call: Call, quirks: Quirk[]): JsonObject {
  const { endpoint, temperature, maxTokens, stop = [] } = call;
  const has = (quirk: Quirk): boolean => quirks.includes(quirk);
  const json: JsonObject = {
    model: call.model,
    ...asSent(
      call.messages,
      { protocol: 'openai', flags: quirks, reasoningFrom: call.reasoningFrom },
      call.pictures,
    ),
  };
  const tools = declaredTools(call, has('declare_tools'));
  if (tools.length > 0) {
    json.tools = tools.map(({ name, description, schema }) => ({
      type: 'function',
      function: { name, description, parameters: schema },
    }));
    if (!call.tools?.length) json.tool_choice = 'none';
    if (has('no_reasoning_effort')) json.reasoning_effort = 'none';
  }
  const effort = effortOf(endpoint.settings, quirks);
  if (effort) json.reasoning_effort = effort;
  // OpenRouter, whose name for Claude this is, caches a prompt only when asked.
  if (/^~?anthropic\//.test(call.model) && !has('no_cache')) json.cache_control = { type: 'ephemeral' };
  const format = call.schema && responseFormat(call.schema, has);
  if (format) json.response_format = format;
  if (temperature !== undefined && !has('no_temperature')) json.temperature = temperature;
  if (stop.length > 0 && !has('no_stop')) json.stop = stop.slice(0, MAX_STOPS);
  // Other servers may ignore the newer name in silence, and leave the reply without a cap.
  const newerName = Boolean(endpoint.vendor) !== has('other_max_tokens');
  if (maxTokens) json[newerName ? 'max_completion_tokens' : 'max_tokens'] = maxTokens;
  if (endpoint.settings.stream !== false && !has('no_stream')) {
    json.stream = true;
    if (!has('no_stream_options')) json.stream_options = { include_usage: true };
  }
  return json;
}

export function responseFormat(
  schema: JsonSchema,
  has: (quirk: Quirk) => boolean,
): { type: string; json_schema?: JsonObject } | undefined {
  const isObject = schema.type === 'object';
  if (has('no_json_schema')) return isObject && !has('no_json_object') ? { type: 'json_object' } : undefined;
  const strict = outputSchema(schema, 'openai');
  if (!strict && !isObject) return undefined;
  const json_schema = { name: 'reply', strict: Boolean(strict), schema: strict ?? (schema as JsonObject) };
  return { type: 'json_schema', json_schema };
}
