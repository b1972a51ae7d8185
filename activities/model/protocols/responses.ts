import type OpenAI from 'openai';
import type { JsonObject } from '../../../src/core/json.js';
import { asSent } from '../../../src/core/wire.js';
import type { SdkOptions } from '../transport/exchange.js';
import type { Call } from './index.js';
import { responseFormat, sdk } from './openai.js';
import { effortOf, type Quirk } from './quirks.js';
import { declaredTools } from './tool-schema.js';

export { listModels } from './openai.js';
export { reader } from './responses-reader.js';

const LOWEST_CAP = 16;
const WITHOUT_REASONING = /^(ft:)?(gpt-[34]|chatgpt)/;

export function post(json: object, options: SdkOptions): Promise<Response> {
  const { responses } = sdk(options);
  return responses.create(json as OpenAI.Responses.ResponseCreateParams, options.request).asResponse();
}

/** The server keeps nothing: each request holds the whole conversation, with the reasoning encrypted. */
export function body(call: Call, quirks: Quirk[]): JsonObject {
  const { model, temperature, maxTokens, reasoningFrom } = call;
  const { settings } = call.endpoint;
  const effort = effortOf(settings, quirks);
  const has = (quirk: Quirk): boolean => quirks.includes(quirk);
  const { messages, system } = asSent(
    call.messages,
    { protocol: 'responses', flags: quirks, reasoningFrom },
    call.pictures,
  );
  const json: JsonObject = { model, ...(system && { instructions: system }), input: messages, store: false };
  const tools = declaredTools(call, has('declare_tools'));
  if (tools.length > 0) {
    // Tools are strict here unless told not to be, and that would make every argument required.
    json.tools = tools.map(({ schema, ...tool }) => ({
      type: 'function',
      ...tool,
      parameters: schema,
      strict: false,
    }));
    if (!call.tools?.length) json.tool_choice = 'none';
  }
  const mayReason = effort !== 'none' && !WITHOUT_REASONING.test(model);
  const reasoning = {
    ...(effort && { effort }),
    ...(mayReason && !has('no_summary') && { summary: 'auto' }),
  };
  if (Object.keys(reasoning).length > 0) json.reasoning = reasoning;
  if (mayReason && !has('no_encrypted_content')) json.include = ['reasoning.encrypted_content'];
  const format = call.schema && responseFormat(call.schema, has);
  if (format) json.text = { format: { type: format.type, ...format.json_schema } };
  if (temperature !== undefined && !has('no_temperature')) json.temperature = temperature;
  if (maxTokens) json.max_output_tokens = Math.max(maxTokens, LOWEST_CAP);
  if (settings.stream !== false && !has('no_stream')) json.stream = true;
  return json;
}
