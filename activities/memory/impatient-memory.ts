import { messageOf } from '../../src/core/errors.js';
import type { Memory } from '../../src/core/memory/memory.js';
import type { MemoryEvent, MemoryState } from '../../src/core/memory/schema.js';
import { MEMORY_WORDING as SAY } from './wording.js';

const WAIT_MS = 2000;
const REST_MS = 10_000;
const MAX_WRITES_IN_FLIGHT = 1000;

/** Memory that answers within two seconds or throws, and after an outage throws at once for a while. */
export class ImpatientMemory {
  readonly #memory: Memory;
  #outage?: { error: Error; until: number };
  #writesInFlight = 0;

  constructor(memory: Memory) {
    this.#memory = memory;
  }

  read(): Promise<MemoryState> {
    return this.#wait(() => this.#memory.read());
  }

  write(event: MemoryEvent): Promise<void> {
    const sent = this.#send(event);
    return this.#wait(() => sent);
  }

  /** The write and the read share one time limit. */
  writeAndRead(event: MemoryEvent): Promise<MemoryState> {
    const sent = this.#send(event);
    return this.#wait(() => sent.then(() => this.#memory.read()));
  }

  /** Writes are sent even during an outage, when nobody waits for them, so that the counts stay right. */
  #send(event: MemoryEvent): Promise<void> {
    const sent = this.#write(event);
    sent.catch(() => {});
    return sent;
  }

  async #write(event: MemoryEvent): Promise<void> {
    if (this.#writesInFlight >= MAX_WRITES_IN_FLIGHT) throw new Error('too many writes are waiting');
    this.#writesInFlight++;
    try {
      await this.#memory.write([event]);
    } finally {
      this.#writesInFlight--;
    }
  }

  async #wait<T>(work: () => Promise<T>): Promise<T> {
    if (this.#outage && Date.now() < this.#outage.until) throw this.#outage.error;
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<never>((_resolve, reject) => {
      timer = setTimeout(() => reject(new Error('it did not answer in time')), WAIT_MS);
    });
    try {
      const answer = work().then((value) => {
        // Even a late answer ends the outage: writes stall briefly whenever a busy workflow continues as new.
        this.#outage = undefined;
        return value;
      });
      return await Promise.race([answer, late]);
    } catch (cause) {
      const error = new Error(SAY.unavailable(messageOf(cause)), { cause });
      this.#outage = { error, until: Date.now() + REST_MS };
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }
}
