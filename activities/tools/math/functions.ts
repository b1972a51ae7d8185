import * as exact from './ratio.js';
import { MAX_DIGITS, ratio, TOO_LARGE, type Ratio } from './ratio.js';

export interface MathFunction {
  /** The fewest and the most arguments. */
  arity: readonly [number, number];
  approximate(...args: number[]): number;
  /** Undefined where the result is no fraction of a workable size. */
  exact?(...args: Ratio[]): Ratio | undefined;
}

const ONE = [1, 1] as const;
const TWO = [2, 2] as const;
const ONE_OR_TWO = [1, 2] as const;
const MANY = [1, Infinity] as const;
/** 1142! is the first with more than `MAX_DIGITS` digits. */
const MAX_FACTORIAL = 1142n;

export const CONSTANTS: ReadonlyMap<string, number> = new Map([
  ['pi', Math.PI],
  ['e', Math.E],
  ['tau', 2 * Math.PI],
]);

/** Every operator and function, by the name that an expression uses. */
export const FUNCTIONS: ReadonlyMap<string, MathFunction> = new Map<string, MathFunction>([
  ['+', { arity: TWO, approximate: (a, b) => a + b, exact: exact.add }],
  ['-', { arity: TWO, approximate: (a, b) => a - b, exact: exact.subtract }],
  ['*', { arity: TWO, approximate: (a, b) => a * b, exact: exact.multiply }],
  ['/', { arity: TWO, approximate: (a, b) => a / b, exact: exact.divide }],
  ['//', { arity: TWO, approximate: (a, b) => Math.floor(a / b), exact: floorDivide }],
  ['%', { arity: TWO, approximate: (a, b) => ((a % b) + b) % b, exact: modulo }],
  ['pow', { arity: TWO, approximate: Math.pow, exact: power }],
  ['abs', { arity: ONE, approximate: Math.abs, exact: ({ n, d }) => ({ n: exact.abs(n), d }) }],
  ['floor', { arity: ONE, approximate: Math.floor, exact: exact.floor }],
  ['ceil', { arity: ONE, approximate: Math.ceil, exact: (x) => exact.negate(exact.floor(exact.negate(x))) }],
  ['round', { arity: ONE_OR_TWO, approximate: roundDouble, exact: round }],
  ['min', { arity: MANY, approximate: Math.min, exact: fold((a, b) => (exact.isLess(b, a) ? b : a)) }],
  ['max', { arity: MANY, approximate: Math.max, exact: fold((a, b) => (exact.isLess(a, b) ? b : a)) }],
  ['factorial', { arity: ONE, approximate: () => NaN, exact: factorial }],
  ['gcd', { arity: MANY, approximate: () => NaN, exact: foldWhole('gcd', (a, b) => exact.gcd(a, b)) }],
  ['lcm', { arity: MANY, approximate: () => NaN, exact: foldWhole('lcm', lcm) }],
  ['sqrt', { arity: ONE, approximate: Math.sqrt, exact: squareRoot }],
  ['log', { arity: ONE_OR_TWO, approximate: (x, base = Math.E) => Math.log(x) / Math.log(base || NaN) }],
  ['atan2', { arity: TWO, approximate: Math.atan2 }],
  ['degrees', { arity: ONE, approximate: (x) => (x * 180) / Math.PI }],
  ['radians', { arity: ONE, approximate: (x) => (x * Math.PI) / 180 }],
  ...(['cbrt', 'exp', 'log10', 'log2', 'sin', 'cos', 'tan', 'asin', 'acos', 'atan'] as const).map(
    (name): [string, MathFunction] => [name, { arity: ONE, approximate: Math[name] }],
  ),
]);

function fold(combine: (a: Ratio, b: Ratio) => Ratio): (...args: Ratio[]) => Ratio {
  return (...args) => args.reduce(combine);
}

function foldWhole(name: string, combine: (a: bigint, b: bigint) => bigint): (...args: Ratio[]) => Ratio {
  return (...args) => ratio(args.map((arg) => exact.abs(whole(arg, name))).reduce(combine));
}

function whole({ n, d }: Ratio, user: string): bigint {
  if (d !== 1n) throw new Error(`${user} needs a whole number.`);
  return n;
}

function floorDivide(a: Ratio, b: Ratio): Ratio {
  return exact.floor(exact.divide(a, b));
}

/** Takes the divisor's sign, as in Python. */
function modulo(a: Ratio, b: Ratio): Ratio {
  return exact.subtract(a, exact.multiply(b, floorDivide(a, b)));
}

function lcm(a: bigint, b: bigint): bigint {
  const multiple = a === 0n ? 0n : (a / exact.gcd(a, b)) * b;
  if (exact.log10(multiple) > MAX_DIGITS) throw new Error(TOO_LARGE);
  return multiple;
}

function power(base: Ratio, exponent: Ratio): Ratio | undefined {
  if (exponent.d !== 1n) return undefined;
  if (exponent.n < 0n) return power(ratio(base.d, base.n), exact.negate(exponent));
  // 0, 1 and -1 take any exponent, of which only the parity matters.
  if (base.d === 1n && exact.abs(base.n) <= 1n) {
    return ratio(base.n ** (exponent.n > 2n ? 2n + (exponent.n % 2n) : exponent.n));
  }
  const digits = Math.max(exact.log10(base.n), exact.log10(base.d)) * Number(exponent.n);
  if (digits <= MAX_DIGITS) return { n: base.n ** exponent.n, d: base.d ** exponent.n };
  if (base.d === 1n) throw new Error(TOO_LARGE);
  return undefined;
}

function factorial(x: Ratio): Ratio {
  const n = whole(x, 'factorial');
  if (n < 0n) throw new Error('factorial needs a number of 0 or more.');
  if (n > MAX_FACTORIAL) throw new Error(TOO_LARGE);
  let product = 1n;
  for (let i = 2n; i <= n; i++) product *= i;
  return ratio(product);
}

/** Halves go away from zero, as people expect of money. */
function round(x: Ratio, places: Ratio = ratio(0n)): Ratio {
  const step = exact.fromDecimal(`1e${-whole(places, "round's second argument")}`);
  const { n, d } = exact.divide(x, step);
  const steps = (2n * exact.abs(n) + d) / (2n * d);
  return exact.multiply(ratio(n < 0n ? -steps : steps), step);
}

function roundDouble(x: number, places: number = 0): number {
  return (Math.sign(x) * Math.round(Math.abs(x) * 10 ** places)) / 10 ** places;
}

function squareRoot({ n, d }: Ratio): Ratio | undefined {
  if (n < 0n) return undefined;
  const root = { n: wholeRoot(n), d: wholeRoot(d) };
  return root.n ** 2n === n && root.d ** 2n === d ? root : undefined;
}

/** Newton's method, from above. */
function wholeRoot(n: bigint): bigint {
  let root = 1n << BigInt(Math.ceil(exact.bitLength(n) / 2));
  while (root * root > n) root = (root + n / root) / 2n;
  return root;
}
