import { finite } from './evaluate.js';
import { add, divide, fromDecimal, ratio, toNumber } from './ratio.js';

export const MAX_NUMBERS = 10_000;

interface Summary {
  count: number;
  mean: number;
  median: number;
  /** Of a sample, so null for one value. */
  stdev: number | null;
  minimum: number;
  maximum: number;
  total: number;
}

/** Sums are exact, so 0.1 and 0.2 total 0.3 and a large offset costs the spread no digits. */
export function summarise(numbers: number[]): Summary {
  const count = numbers.length;
  const sorted = numbers.toSorted((a, b) => a - b).map((number) => fromDecimal(number));
  const scale = sorted.reduce(
    (common, { d }) => (common % d === 0n ? common : common * ratio(common, d).d),
    1n,
  );
  const total = { n: sorted.reduce((sum, { n, d }) => sum + n * (scale / d), 0n), d: scale };
  const mean = divide(total, ratio(BigInt(count)));
  const middle = sorted.slice((count - 1) >> 1, (count >> 1) + 1);
  const deviations = sorted.map(({ n, d }) => toNumber({ n: n * mean.d - mean.n * d, d: d * mean.d }));
  return {
    count,
    mean: toNumber(mean),
    median: toNumber(divide(middle.reduce(add), ratio(BigInt(middle.length)))),
    stdev: count > 1 ? finite(rootMeanSquare(deviations, count - 1)) : null,
    minimum: Math.min(...numbers),
    maximum: Math.max(...numbers),
    total: finite(toNumber(total)),
  };
}

function rootMeanSquare(values: number[], divisor: number): number {
  const variance = values.reduce((sum, value) => sum + value * value, 0) / divisor;
  // hypot is a digit less exact, but survives squares that leave the range of a double.
  return variance > 1e-300 && variance < Infinity
    ? Math.sqrt(variance)
    : Math.hypot(...values) / Math.sqrt(divisor);
}
