import type { JsonObject } from '../../../src/core/json.js';
import { sliceText } from '../../../src/core/text.js';

/** A reply is an activity's result, and Temporal retries an oversized result for ever. */
const REPLY_BYTES = 400_000;
const BYTES_PER_CALL = 80;

export interface TokenCounts {
  /** The whole prompt, with `cached` and `cacheWrites` in it. */
  input: number;
  output: number;
  cached?: number;
  cacheWrites?: number;
}

export interface DraftCall {
  id: string;
  name: string;
  arguments: string;
  echo?: JsonObject;
}

/** A reply as it comes in, on either protocol, held to a size. */
export class Draft {
  text = '';
  reasoning = '';
  readonly calls: DraftCall[] = [];
  readonly echo: JsonObject = {};
  tokens: Partial<TokenCounts> = {};
  model?: string;
  /** Why the server refused to answer. */
  refusal?: string;
  /** The server sent a message, even if an empty one. */
  started = false;
  /** The server said that the message is whole. */
  finished = false;
  /** The reply met the token cap. */
  cut = false;
  /** The reply passed the size limit. */
  full = false;
  bytes = 0;

  /** As much of a piece as fits, where the reply will hold `copies` of it. */
  fit(piece: string, copies: number = 1): string {
    if (!piece || this.full) return '';
    const room = REPLY_BYTES - this.bytes;
    const bytes = (Buffer.byteLength(JSON.stringify(piece)) - 2) * copies;
    if (bytes <= room) {
      this.bytes += bytes;
      return piece;
    }
    const head = this.fit(sliceText(piece, 0, Math.floor((piece.length * room) / bytes / 2)), copies);
    this.full = true;
    return head;
  }

  /** Counts a value that is kept whole or not at all. */
  fits(value: unknown): boolean {
    this.fit(JSON.stringify(value));
    return !this.full;
  }

  addCall(): DraftCall {
    const call = { id: '', name: '', arguments: '' };
    this.fit(' '.repeat(BYTES_PER_CALL));
    this.calls.push(call);
    return call;
  }
}
