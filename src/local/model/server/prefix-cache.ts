import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Sequence } from './llama-types.js';

const MAX_SAVED = 6;
/** Fewer tokens than this are quicker to evaluate again than to load from a file. */
const WORTHWHILE_TOKENS = 32;

interface Evaluated {
  tokens: number[];
  promptLength: number;
}

/**
 * Saves the model's state (its KV cache) to a file when the conversation changes, and loads it on return.
 * Strategies alternate between a few prompts, each seconds to evaluate and too large to keep in memory.
 */
export class PrefixCache {
  /** The oldest first. */
  private readonly saved = new Map<string, Evaluated>();
  private promptLength = 0;

  constructor(
    private readonly sequence: Sequence,
    private readonly folder: string,
    private readonly maxSavedTokens: number,
  ) {}

  /** How many of the prompt's first tokens are cached, in memory or in a file. */
  known(prompt: number[]): number {
    const states = [this.sequence.contextTokens, ...[...this.saved.values()].map(({ tokens }) => tokens)];
    return Math.max(...states.map((tokens) => sharedLength(tokens, prompt)));
  }

  /** Loads the longest cached prefix of `prompt` into the sequence, and returns its length. */
  async restore(prompt: number[]): Promise<number> {
    const current = { tokens: this.sequence.contextTokens, promptLength: this.promptLength };
    const shared = ({ tokens }: Evaluated): number => sharedLength(tokens, prompt);
    const isContinued = (entry: Evaluated): boolean => shared(entry) * 2 >= entry.promptLength;
    const [best] = [...this.saved].sort(([, a], [, b]) => shared(b) - shared(a));
    const switching = best !== undefined && shared(best[1]) >= shared(current) + WORTHWHILE_TOKENS;
    try {
      if (
        (switching || !isContinued(current)) &&
        current.tokens.length >= shared(current) + WORTHWHILE_TOKENS
      ) {
        await this.save(current);
      }
      if (switching) {
        await this.sequence.loadStateFromFile(best[0], { acceptRisk: true });
        if (isContinued(best[1])) await this.forget(best[0]);
      }
    } catch {
      // A full disk or a lost file costs only time.
      await this.sequence.clearHistory();
      for (const path of this.saved.keys()) await this.forget(path);
    }
    await this.trim();
    this.promptLength = prompt.length;
    await this.sequence.adaptStateToTokens(prompt, false);
    return this.sequence.nextTokenIndex;
  }

  private async save(entry: Evaluated): Promise<void> {
    const path = join(this.folder, crypto.randomUUID());
    this.saved.set(path, entry);
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    await this.sequence.saveStateToFile(path);
  }

  private async forget(path: string): Promise<void> {
    this.saved.delete(path);
    await rm(path, { force: true });
  }

  private async trim(): Promise<void> {
    for (const path of this.saved.keys()) {
      const total = [...this.saved.values()].reduce((sum, { tokens }) => sum + tokens.length, 0);
      if (this.saved.size <= MAX_SAVED && total <= this.maxSavedTokens) return;
      await this.forget(path);
    }
  }
}

function sharedLength(a: number[], b: number[]): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}
