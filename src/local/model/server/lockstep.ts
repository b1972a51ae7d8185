/**
 * Makes parallel replies advance in rounds, one step each, in the order of their sequence ids.
 * llama.cpp batches sequences into one pass over the weights only if they arrive together and in order.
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

  /** Waits one turn of the event loop, so that the reply whose step ended last can join the next round. */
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
