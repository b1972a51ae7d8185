const MINUTE_MS = 60_000;

interface Limits {
  concurrent: number;
  perMinute: number;
}

/**
 * Admits calls first come, first served. Agents that share an endpoint may set different limits, so
 * each call is held to its own, counted over all calls. A call cancelled in the queue counts for nothing.
 */
export class Limiter {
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

/** The whole process shares one limiter for each endpoint. */
export function limiterFor(endpoint: string): Limiter {
  const limiter = limiters.get(endpoint) ?? new Limiter();
  limiters.set(endpoint, limiter);
  return limiter;
}
