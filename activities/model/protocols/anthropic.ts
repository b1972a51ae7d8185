import Anthropic from '@anthropic-ai/sdk';
import type { JsonObject } from '../../../src/core/json.js';
import { asSent } from '../../../src/core/wire.js';
import { headersNamedIn, type SdkOptions } from '../transport/exchange.js';
import type { Call } from './index.js';
import { outputSchema } from './output-schema.js';
import { effortOf, type Quirk } from './quirks.js';
import { declaredTools } from './tool-schema.js';

export { reader } from './anthropic-reader.js';

function sdk({ client }: SdkOptions): Anthropic {
  const defaultHeaders = headersNamedIn('ANTHROPIC_CUSTOM_HEADERS', undefined);
  return new Anthropic({ ...client, openTelemetry: false, streamIdleTimeout: null, defaultHeaders });
}

export function post(json: object, options: SdkOptions): Promise<Response> {
  const { messages } = sdk(options);
  return messages.create(json as Anthropic.MessageCreateParams, options.request).asResponse();
}

export function listModels(options: SdkOptions): Promise<Response> {
  return sdk(options).models.list({ limit: 1000 }, options.request).asResponse();
}

export function body(call: Call, quirks: Quirk[]): JsonObject {
  const { endpoint, temperature } = call;
  const has = (quirk: Quirk): boolean => quirks.includes(quirk);
  const json: JsonObject = {
    model: call.model,
    ...asSent(
      call.messages,
      { protocol: 'anthropic', flags: quirks, reasoningFrom: call.reasoningFrom },
      call.pictures,
    ),
  };
  if (call.maxTokens) json.max_tokens = call.maxTokens;
  if (!has('no_cache')) json.cache_control = { type: 'ephemeral' };
  const tools = declaredTools(call, Boolean(endpoint.vendor) || has('declare_tools'));
  if (tools.length > 0) {
    json.tools = tools.map(({ name, description, schema }) => ({ name, description, input_schema: schema }));
    if (!call.tools?.length) json.tool_choice = { type: 'none' };
  }
  const schema = call.schema && !has('no_json_schema') && outputSchema(call.schema, 'anthropic');
  const effort = effortOf(endpoint.settings, quirks);
  const output = {
    ...(schema && { format: { type: 'json_schema', schema } }),
    ...(effort && effort !== 'none' && { effort: effort === 'minimal' ? 'low' : effort }),
  };
  if (Object.keys(output).length > 0) json.output_config = output;
  // A summary of the thinking costs nothing, and the record would otherwise hold only signatures.
  const summarized = call.thinks && !endpoint.settings.body?.thinking && !has('no_summary');
  if (effort === 'none') json.thinking = { type: has('think_between_tools') ? 'between_tools' : 'disabled' };
  else if (summarized) json.thinking = { type: 'adaptive', display: 'summarized' };
  if (temperature !== undefined && !has('no_temperature')) json.temperature = Math.min(temperature, 1);
  const stops = call.stop?.filter((marker) => marker.trim()) ?? [];
  if (stops.length > 0 && !has('no_stop')) json.stop_sequences = stops;
  if (endpoint.settings.stream !== false && !has('no_stream')) json.stream = true;
  return json;
}
