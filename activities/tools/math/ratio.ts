/** An exact fraction with `d` above zero, and 1 for a whole number. */
export interface Ratio {
  readonly n: bigint;
  readonly d: bigint;
}

export const MAX_DIGITS = 3000;
export const TOO_LARGE = `Too large: numbers are limited to ${MAX_DIGITS} digits.`;

export function ratio(n: bigint, d: bigint = 1n): Ratio {
  if (d === 0n) throw new Error('Division by zero.');
  // Reducing two huge, unrelated numbers is slow and gains little, so that is given up.
  const divisor = (d < 0n ? -1n : 1n) * (gcd(n, d, 200) || 1n);
  return { n: n / divisor, d: d / divisor };
}

export const abs = (n: bigint): bigint => (n < 0n ? -n : n);
export const negate = ({ n, d }: Ratio): Ratio => ({ n: -n, d });
export const add = (a: Ratio, b: Ratio): Ratio => ratio(a.n * b.d + b.n * a.d, a.d * b.d);
export const subtract = (a: Ratio, b: Ratio): Ratio => add(a, negate(b));
export const multiply = (a: Ratio, b: Ratio): Ratio => ratio(a.n * b.n, a.d * b.d);
export const divide = (a: Ratio, b: Ratio): Ratio => ratio(a.n * b.d, a.d * b.n);
export const floor = ({ n, d }: Ratio): Ratio => ratio(n / d - (n % d < 0n ? 1n : 0n));
export const isLess = (a: Ratio, b: Ratio): boolean => a.n * b.d < b.n * a.d;

/** Zero where Euclid's algorithm needs more than `steps`. */
export function gcd(a: bigint, b: bigint, steps: number = Infinity): bigint {
  while (b !== 0n && steps-- > 0) [a, b] = [b, a % b];
  return b === 0n ? abs(a) : 0n;
}

export function bitLength(n: bigint): number {
  const hex = abs(n).toString(16);
  return hex.length * 4 + 28 - Math.clz32(parseInt(hex.charAt(0), 16));
}

/** Works past the range of a double. */
export function log10(n: bigint): number {
  const shift = Math.max(0, bitLength(n) - 1000);
  return Math.log10(Number(abs(n) >> BigInt(shift))) + shift * Math.log10(2);
}

/** The value that a decimal such as `0.1` or `2e-3` spells. A double is read as it prints. */
export function fromDecimal(decimal: string | number): Ratio {
  const [mantissa = '', exponent = '0'] = String(decimal).toLowerCase().split('e');
  const [whole = '', fraction = ''] = mantissa.split('.');
  const scale = Number(exponent) - fraction.length;
  if (Math.abs(scale) > MAX_DIGITS) throw new Error(TOO_LARGE);
  const [digits, power] = [BigInt(whole + fraction), 10n ** BigInt(Math.abs(scale))];
  return scale < 0 ? ratio(digits, power) : ratio(digits * power);
}

/** The nearest double, even where the two parts do not fit in one. */
export function toNumber({ n, d }: Ratio): number {
  const shift = 64 + bitLength(d) - bitLength(n);
  const [top, bottom] = shift > 0 ? [abs(n) << BigInt(shift), d] : [abs(n), d << BigInt(-shift)];
  // The last bit stands for any remainder, so that rounding never sees a false tie.
  const quotient = Number((top / bottom) | (top % bottom === 0n ? 0n : 1n));
  const half = Math.trunc(shift / 2);
  return (n < 0n ? -quotient : quotient) * 2 ** -half * 2 ** (half - shift);
}
