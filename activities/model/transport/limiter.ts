const MINUTE_MS = 60_000;

interface Limits {
  concurrent: number;
  perMinute: number;
}

/**
 * Admits calls in the order they came. Each caller brings its own limits and is held to them over
 * everyone's calls, since agents that share an endpoint need not agree. The minute slides, and a
 * call that is given up while it waits uses none of it.
 */
class Limiter {
  private active = 0;
  private readonly starts: number[] = [];
  private readonly waiting = new Set<Limits & { admit(): void }>();
  private timer?: NodeJS.Timeout;

  async run<T>(limits: Limits, signal: AbortSignal, call: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    await new Promise<void>((resolve, reject) => {
      const leave = (): void => {
        this.waiting.delete(waiter);
        reject(signal.reason);
        this.advance();
      };
      const admit = (): void => {
        signal.removeEventListener('abort', leave);
        resolve();
      };
      const waiter = { ...limits, admit };
      signal.addEventListener('abort', leave, { once: true });
      this.waiting.add(waiter);
      this.advance();
    });
    try {
      return await call();
    } finally {
      this.active--;
      this.advance();
    }
  }

  private advance(): void {
    clearTimeout(this.timer);
    const now = performance.now();
    while ((this.starts[0] ?? now) <= now - MINUTE_MS) this.starts.shift();
    for (const waiter of this.waiting) {
      if (this.active >= waiter.concurrent) return;
      const blocking = this.starts[this.starts.length - waiter.perMinute];
      if (blocking !== undefined) {
        this.timer = setTimeout(() => this.advance(), blocking + MINUTE_MS - now);
        return;
      }
      this.waiting.delete(waiter);
      this.active++;
      this.starts.push(now);
      waiter.admit();
    }
  }
}

const limiters = new Map<string, Limiter>();

/** One limiter an endpoint for the whole process. */
export function limiterFor(endpoint: string): Limiter {
  const limiter = limiters.get(endpoint) ?? new Limiter();
  limiters.set(endpoint, limiter);
  return limiter;
}
