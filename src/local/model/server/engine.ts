import type { JsonSchema } from '../../../core/json.js';
import type { Conversation } from './chat-request.js';

export interface Generation {
  prompt: number[];
  /** The start of the reply, which the model is to go on from. */
  written?: string;
  temperature: number;
  schema: JsonSchema | undefined;
  signal: AbortSignal;
  /** Told how many of the prompt's tokens needed no reading. */
  onReuse: (tokens: number) => void;
}

/** What the HTTP face needs of a model. */
export interface Engine {
  /** No more generations than this may run at once. */
  parallel: number;
  contextTokens: number;
  tokenize(conversation: Conversation): number[];
  /** Yields the text of each token, which is empty within a character, until the model ends its turn. */
  generate(generation: Generation): AsyncIterable<string>;
}
