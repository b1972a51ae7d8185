import { utf8Length } from '../text.js';

/** The latest entries are spared, or a full store would drop each new mistake before it could recur. */
const SPARED_SHARE = 0.1;
/** Room is made for many entries at once, so that adding one seldom costs a sort. */
const FREED_SHARE = 0.1;

export interface StoreRules<Entry> {
  /** Bytes of JSON. */
  budget: number;
  identity(entry: Entry): string;
  /** When the store is full, the entries of least worth are dropped first. */
  worth(entry: Entry): number;
}

/** A working copy of one list, in the order last touched, that keeps itself within a budget. */
export class BoundedStore<Entry> {
  readonly #rules: StoreRules<Entry>;
  readonly #slots = new Map<string, { entry: Entry; size: number }>();
  #size = 0;

  constructor(entries: readonly Entry[], rules: StoreRules<Entry>) {
    this.#rules = rules;
    for (const entry of entries) this.put(entry);
  }

  entries(): Entry[] {
    return [...this.#slots.values()].map(({ entry }) => entry);
  }

  get(id: string): Entry | undefined {
    return this.#slots.get(id)?.entry;
  }

  /** Replaces the entry of the same identity, or combines with it. */
  put(incoming: Entry, combine?: (held: Entry, incoming: Entry) => Entry): void {
    const id = this.#rules.identity(incoming);
    const held = this.get(id);
    const entry = held && combine ? combine(held, incoming) : incoming;
    const size = utf8Length(JSON.stringify(entry)) + 1;
    this.delete(id);
    this.#slots.set(id, { entry, size });
    this.#size += size;
    if (this.#size > this.#rules.budget) this.#makeRoom();
  }

  delete(id: string): void {
    this.#size -= this.#slots.get(id)?.size ?? 0;
    this.#slots.delete(id);
  }

  #makeRoom(): void {
    const { budget } = this.#rules;
    const older = [...this.#slots].map(([id, { entry, size }]) => ({
      id,
      size,
      worth: this.#rules.worth(entry),
    }));
    for (let spared = 0; spared < budget * SPARED_SHARE;) spared += older.pop()!.size;
    for (const { id } of older.sort((a, b) => a.worth - b.worth)) {
      if (this.#size <= budget * (1 - FREED_SHARE)) break;
      this.delete(id);
    }
  }
}
