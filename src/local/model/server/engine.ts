import type { JsonSchema } from '../../../core/json.js';
import type { Conversation } from './chat-request.js';

export interface Generation {
  prompt: number[];
  /** The start of the reply, which the model is to go on from. */
  written?: string;
  temperature: number;
  schema: JsonSchema | undefined;
  signal: AbortSignal;
  /** Called with the number of prompt tokens that came from the prefix cache. */
  onReuse: (tokens: number) => void;
}

/** What the HTTP server needs from a model. */
export interface Engine {
  /** No more generations than this may run at once. */
  parallel: number;
  contextTokens: number;
  tokenize(conversation: Conversation): number[];
  /** Yields each token's text until the model ends its turn. A token that ends mid-character yields ''. */
  generate(generation: Generation): AsyncIterable<string>;
}
