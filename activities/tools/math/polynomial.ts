import { bisect } from './bisect.js';
import { valueOf } from './evaluate.js';
import { unknownsOf, type Expression } from './parse.js';
import { abs, bitLength, fromDecimal, toNumber, type Ratio } from './ratio.js';

/** Whole coefficients from the constant up, with no zero at the top. */
type Polynomial = bigint[];
type Quotient = [top: Polynomial, bottom: Polynomial];

interface Findings {
  /** The equation is undefined where one of these is zero. */
  divisors: Polynomial[];
  /** A coefficient is irrational, and known to a double's precision only. */
  rounded: boolean;
}

const MAX_DEGREE = 20;
const MAX_BITS = 1500;
const MAX_DIVISORS = 20;

/**
 * Every real zero of a polynomial or a quotient of two, found with exact arithmetic.
 * Undefined where the expression is neither, or is too large.
 */
export function polynomialZeros(expression: Expression): number[] | 'everywhere' | undefined {
  const findings: Findings = { divisors: [], rounded: false };
  const [top] = expand(expression, findings) ?? [];
  if (!top || findings.divisors.length > MAX_DIVISORS) return undefined;
  if (top.length === 0) return 'everywhere';
  return zerosOf(top, findings.rounded).filter((x) => !findings.divisors.some((p) => isZeroOf(p, x)));
}

function expand(expression: Expression, findings: Findings): Quotient | undefined {
  if (expression.kind === 'unknown') return [[0n, 1n], [1n]];
  if (expression.kind === 'number' || unknownsOf(expression).length === 0) {
    const value = valueOf(expression);
    findings.rounded ||= typeof value === 'number';
    const { n, d } = typeof value === 'number' ? fromDecimal(value) : value;
    return workable([trim([n]), [d]]);
  }
  const [left, right] = expression.args.map((arg) => expand(arg, findings));
  return left && right && combine(expression.name, left, right, findings);
}

function combine(name: string, [a, b]: Quotient, [c, d]: Quotient, findings: Findings): Quotient | undefined {
  if (name === '*') return workable([times(a, c), times(b, d)]);
  if (name === '+' || name === '-') {
    return workable([plus(times(a, d), times(c, b), name === '+' ? 1n : -1n), times(b, d)]);
  }
  if (name === '/') {
    if (c.length === 0) throw new Error('Division by zero.');
    if (c.length > 1) findings.divisors.push(c);
    return workable([times(a, d), times(b, c)]);
  }
  const [[n = 0n], [divisor = 1n]] = [c, d];
  if (name !== 'pow' || c.length > 1 || d.length > 1 || n % divisor !== 0n) return undefined;
  const exponent = n / divisor;
  if (abs(exponent) > MAX_DEGREE) return undefined;
  let power: Quotient | undefined = [[1n], [1n]];
  for (let i = 0n; power && i < abs(exponent); i++) power = combine('*', power, [a, b], findings);
  return power && exponent < 0n ? combine('/', [[1n], [1n]], power, findings) : power;
}

function workable(quotient: Quotient): Quotient | undefined {
  const fits = quotient.every((p) => p.length <= MAX_DEGREE + 1 && p.every((c) => bitLength(c) <= MAX_BITS));
  return fits ? quotient : undefined;
}

function trim(p: Polynomial): Polynomial {
  return p.slice(0, p.findLastIndex((c) => c !== 0n) + 1);
}

function plus(p: Polynomial, q: Polynomial, sign: bigint): Polynomial {
  const length = Math.max(p.length, q.length);
  return trim(Array.from({ length }, (_, i) => (p[i] ?? 0n) + sign * (q[i] ?? 0n)));
}

function times(p: Polynomial, q: Polynomial): Polynomial {
  const length = p.length + q.length;
  return trim(Array.from({ length }, (_, k) => p.reduce((sum, c, i) => sum + c * (q[k - i] ?? 0n), 0n)));
}

/** The exact value of a double, not in lowest terms. */
function binary(x: number): Ratio {
  let shift = 0n;
  for (; !Number.isInteger(x); shift += 32n) x *= 2 ** 32;
  return { n: BigInt(x), d: 1n << shift };
}

/** The exact value at `x`, by Horner's rule. */
function valueAt(p: Polynomial, x: number): Ratio {
  const point = binary(x);
  let [n, d] = [0n, 1n];
  for (const c of p.toReversed()) {
    d *= point.d;
    n = n * point.n + c * d;
  }
  return { n, d };
}

function signAt(p: Polynomial, x: number): number {
  return Math.sign(Number(valueAt(p, x).n));
}

function derivative(p: Polynomial): Polynomial {
  return p.slice(1).map((c, i) => c * BigInt(i + 1));
}

/** Whether `p(x)` is nothing beside the sizes of its terms. */
function vanishes(p: Polynomial, x: number, tolerance: number): boolean {
  const [value, size] = [valueAt(p, x).n, valueAt(p.map(abs), Math.abs(x)).n];
  return value === 0n || toNumber({ n: abs(value), d: size }) <= tolerance;
}

/** Whether `p` has a zero within a few doubles of `x`: one step of Newton's method goes no further. */
function isZeroOf(p: Polynomial, x: number): boolean {
  const [value, slope] = [valueAt(p, x), valueAt(derivative(p), x)];
  if (value.n === 0n || slope.n === 0n) return value.n === 0n;
  const step = toNumber({ n: abs(value.n) * slope.d, d: abs(slope.n) * value.d });
  return step <= 4 * Number.EPSILON * Math.abs(x);
}

/** Between two turning points lies at most one zero, and a repeated zero is itself a turning point. */
function zerosOf(p: Polynomial, rounded: boolean): number[] {
  if (p.length < 2) return [];
  const turns = zerosOf(derivative(p), rounded).map((x) => {
    const touches = rounded ? vanishes(p, x, 2 * Number.EPSILON) : isZeroOf(p, x);
    return { x, sign: touches ? 0 : signAt(p, x) };
  });
  const end = (x: number): { x: number; sign: number } => ({ x, sign: signAt(p, x) });
  const points = [end(-Number.MAX_VALUE), ...turns, end(Number.MAX_VALUE)];
  return points.flatMap(({ x, sign }, i) => {
    if (sign === 0) return [x];
    const next = points[i + 1];
    if (next?.sign !== -sign) return [];
    const [before, after] = bisect(x, next.x, (point) => signAt(p, point) === sign);
    const [a, b] = [valueAt(p, before), valueAt(p, after)];
    return [abs(a.n) * b.d < abs(b.n) * a.d ? before : after];
  });
}
