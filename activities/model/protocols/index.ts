import type { Json, JsonObject } from '../../../src/core/json.js';
import type { Dialect, Listing, ModelRequest } from '../../../src/core/model.js';
import type { Endpoint } from '../endpoint.js';
import type { Draft } from '../reply/draft.js';
import type { SdkOptions } from '../transport/exchange.js';
import type { Quirk } from './quirks.js';

/** One request, with the agent file's settings applied. */
export interface Call extends ModelRequest {
  endpoint: Endpoint;
  model: string;
  /** Declared, but not on offer. */
  withheldTools?: ModelRequest['tools'];
  listing?: Listing;
  thinks: boolean;
  /** The first message whose reasoning is sent back. */
  reasoningFrom?: number;
  /** The run began before version 2, so its results hold nothing that would change its steps. */
  legacy: boolean;
}

/** What each protocol's module exports. */
export interface Protocol {
  body(call: Call, quirks: Quirk[]): JsonObject;
  post(body: JsonObject, options: SdkOptions): Promise<Response>;
  listModels(options: SdkOptions): Promise<Response>;
  /** Takes a stream's events or a whole response. Throws a ServerError for an error among them. */
  reader(draft: Draft): (event: Json) => void;
}

/** `route` is what the SDK appends to an address, and users often paste. An SDK is imported on first use. */
export const PROTOCOLS: Record<Dialect['protocol'], { route: RegExp; load(): Promise<Protocol> }> = {
  openai: { route: /(\/chat\/completions)?\/*$/, load: () => import('./openai.js') },
  responses: { route: /(\/responses|\/chat\/completions)?\/*$/, load: () => import('./responses.js') },
  anthropic: { route: /(\/v1(\/messages)?)?\/*$/, load: () => import('./anthropic.js') },
};
