import { createHash } from 'node:crypto';

/** Random choices that depend only on a seed, and on how many were made before. */
export class Dice {
  thrown = 0;

  constructor(readonly seed: number) {}

  below(count: number): number {
    return (
      createHash('sha256')
        .update(`${this.seed} ${this.thrown++}`)
        .digest()
        .readUInt32BE() % count
    );
  }

  chance(percent: number): boolean {
    return this.below(100) < percent;
  }

  /** Undefined where the list is empty. */
  pick<T>(list: readonly T[]): T {
    return list[this.below(list.length || 1)];
  }

  /** A key, with a chance in proportion to its value. */
  weighted<Key extends string>(weights: Record<Key, number>): Key {
    return this.pick(
      Object.entries<number>(weights).flatMap(([key, weight]) => Array<Key>(weight).fill(key as Key)),
    );
  }

  /** Every line has the same length, so that many rewrites keep a file's size. */
  line(): string {
    return `v${100_000 + this.below(900_000)}`;
  }
}
