import { oneLine } from '../../../src/core/text.js';
import type { MathFunction } from './functions.js';
import { parseSides, type Expression } from './parse.js';
import { fromDecimal, log10, MAX_DIGITS, TOO_LARGE, toNumber, type Ratio } from './ratio.js';

/** Exact for as long as it can be; a double from the first irrational step. */
type Value = Ratio | number;

/** With no unknown in play, `3 x 4` is a product. */
const TIMES = /(?<=[\d)%] ?)(?<!\b0)x(?= ?[\d($])/gi;
const CANCELLING = new Set(['+', '-', 'sin', 'cos', 'tan']);
/** These round their argument to 15 digits first, so that floor(2.9999999999999996) is 3. */
const STEPPED = new Set(['floor', 'ceil', 'round', 'factorial', 'gcd', 'lcm']);

/** The expression's value. An integer that a double cannot hold is given as its digits. */
export function evaluateExpression(text: string): number | string {
  const [expression, ...others] = parseSides(text.replace(TIMES, '*'));
  if (!expression || others.length > 0) throw new Error('Leave out the "=", or use solve_equation.');
  const value = valueOf(expression);
  if (typeof value === 'number') return significant(value);
  const nearest = toNumber(value);
  return value.d === 1n && !Number.isSafeInteger(nearest) ? String(value.n) : finite(nearest);
}

export function valueOf(expression: Expression): Value {
  if (expression.kind === 'number') return expression.exact ?? expression.approximate;
  if (expression.kind === 'unknown') {
    throw new Error(
      `Unknown name ${oneLine(expression.name, 30)}. Use numbers only, with no words or units.`,
    );
  }
  const { name, fn } = expression;
  const args = expression.args
    .map(valueOf)
    .map((arg) => (typeof arg === 'number' && STEPPED.has(name) ? fromDecimal(significant(arg)) : arg));
  const exact = args.every((arg) => typeof arg !== 'number') ? fn.exact?.(...args) : undefined;
  return exact ? bounded(exact) : approximate(name, fn, args);
}

export function finite(x: number): number {
  if (!Number.isFinite(x)) throw new Error('Too large: only whole numbers may pass 1e308.');
  return x === 0 ? 0 : x;
}

/** Drops the last digits of a double, which hold rounding noise. */
function significant(x: number): number {
  const rounded = Number(x.toPrecision(15));
  return Number.isFinite(rounded) ? rounded : x;
}

function bounded(value: Ratio): Value {
  if (Math.max(log10(value.n), log10(value.d)) < MAX_DIGITS) return value;
  if (value.d === 1n) throw new Error(TOO_LARGE);
  return finite(toNumber(value));
}

function approximate(name: string, fn: MathFunction, values: Value[]): Value {
  const args = values.map((value) => (typeof value === 'number' ? value : toNumber(value)));
  const [x = 0, y] = args;
  if (y === 0 && ['/', '//', '%'].includes(name)) throw new Error('Division by zero.');
  const result = pastDoubles(name, fn, values, args) ?? fn.approximate(...args.map(finite));
  const atPole = Number.isFinite(result)
    ? name === 'tan' && isNoise(1 / result, x)
    : name.startsWith('log') || x === 0;
  if (atPole || Number.isNaN(result)) {
    throw new Error(`${name}(${args.map(significant).join(', ')}) has no real value.`);
  }
  // sin(pi) and sqrt(2)^2 - 2 are zero, and log(1000, 10) is whole.
  if (CANCELLING.has(name) && isNoise(result, x)) return fromDecimal(0);
  const whole = Math.round(finite(result));
  return isNoise(result - whole, whole) ? fromDecimal(whole) : result;
}

/** Whether `rest` is only the rounding error of `source`. Never past 1e12, where real digits would be lost. */
function isNoise(rest: number, source: number): boolean {
  return Math.abs(source) < 1e12 && Math.abs(rest) <= 2 * Number.EPSILON * Math.abs(source);
}

/** Logarithms and powers for which a double would first lose the argument. */
function pastDoubles(
  name: string,
  fn: MathFunction,
  [first, second]: Value[],
  args: number[],
): number | undefined {
  if (typeof first !== 'object') return undefined;
  const [x = 0, ...rest] = args;
  if (name.startsWith('log') && first.n > 0n && (x === 0 || x === Infinity)) {
    return (log10(first.n) - log10(first.d)) * fn.approximate(10, ...rest);
  }
  if (name !== 'pow' || typeof second !== 'object') return undefined;
  const exponent = toNumber(second);
  // Compound interest: 1 + 1e-12 has few digits of its rate left as a double.
  if (Math.abs(x - 1) < 0.01) {
    return Math.exp(exponent * Math.log1p(toNumber({ n: first.n - first.d, d: first.d })));
  }
  // An odd root of a negative number is real.
  if (x < 0 && second.d % 2n === 1n) return (second.n % 2n === 0n ? 1 : -1) * finite(-x) ** exponent;
  return undefined;
}
