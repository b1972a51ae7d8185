import type { Json, JsonObject } from '../../../src/core/json.js';
import type { ModelRequest } from '../../../src/core/model.js';
import type { Draft } from '../reply/draft.js';
import type { Endpoint } from '../endpoint.js';
import type { SendOptions } from '../transport/exchange.js';
import type { Quirk } from './quirks.js';

/** One request, with the agent file's settings applied. */
export interface Call extends ModelRequest {
  endpoint: Endpoint;
  model: string;
}

/** What differs between OpenAI's chat completions and Anthropic's messages. */
export interface Protocol {
  body(call: Call, quirks: Quirk[]): JsonObject;
  post(endpoint: Endpoint, body: JsonObject, options: SendOptions): Promise<Response>;
  listModels(endpoint: Endpoint, options: SendOptions): Promise<Response>;
  /** Takes a stream's events or a whole response. Throws a ServerError for an error among them. */
  reader(draft: Draft): (event: Json) => void;
}
