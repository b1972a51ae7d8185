const double = new Float64Array(1);
const bits = new BigInt64Array(double.buffer);

/**
 * Narrows `[inside, outside]` to two neighbouring doubles, of which `holds` is true for the first only.
 * It halves the count of doubles between them, so any range takes at most 64 steps.
 */
export function bisect(inside: number, outside: number, holds: (x: number) => boolean): [number, number] {
  let [from, to] = [rankOf(inside), rankOf(outside)];
  while (to - from > 1n || from - to > 1n) {
    const middle = (from + to) / 2n;
    if (holds(doubleAt(middle))) from = middle;
    else to = middle;
  }
  return [doubleAt(from), doubleAt(to)];
}

function rankOf(x: number): bigint {
  double[0] = Math.abs(x);
  return (x < 0 ? -1n : 1n) * (bits[0] ?? 0n);
}

function doubleAt(rank: bigint): number {
  bits[0] = rank < 0n ? -rank : rank;
  return (rank < 0n ? -1 : 1) * (double[0] ?? 0);
}
