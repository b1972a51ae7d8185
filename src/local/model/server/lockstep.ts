/**
 * llama.cpp shares a pass over the weights only between sequences that arrive together and in order.
 * So steps run in rounds: those that wait all start, by sequence, once the last round has ended.
 */
export class Lockstep {
  private readonly waiting: { sequence: number; start: () => void }[] = [];
  private running = 0;

  async step<T>(sequence: number, work: () => Promise<T>): Promise<T> {
    await new Promise<void>((start) => {
      this.waiting.push({ sequence, start });
      this.startRoundSoon();
    });
    try {
      return await work();
    } finally {
      this.running--;
      this.startRoundSoon();
    }
  }

  /** The delay lets the step that ended last ask for its next. */
  private startRoundSoon(): void {
    setImmediate(() => {
      if (this.running > 0) return;
      const round = this.waiting.splice(0).sort((a, b) => a.sequence - b.sequence);
      this.running = round.length;
      for (const { start } of round) start();
    });
  }

  async *each<T>(sequence: number, items: AsyncIterable<T>): AsyncGenerator<T> {
    const iterator = items[Symbol.asyncIterator]();
    try {
      for (;;) {
        const next = await this.step(sequence, () => iterator.next());
        if (next.done) return;
        yield next.value;
      }
    } finally {
      await iterator.return?.();
    }
  }
}
