import { setImmediate } from 'node:timers/promises';
import { bisect } from './bisect.js';
import { valueOf } from './evaluate.js';
import { unknownsOf, type Expression } from './parse.js';
import { toNumber } from './ratio.js';

export const SEARCH_RANGE = '-1e12 to 1e12';
/** Steps of 0.02 up to 20, and a hundred to each power of ten throughout. */
const POSITIVE = [
  ...Array.from({ length: 1000 }, (_, i) => (i + 1) / 50),
  ...Array.from({ length: 2401 }, (_, i) => Number((10 ** (i / 100 - 12)).toPrecision(6))),
];
const GRID = [...new Set([0, ...POSITIVE, ...POSITIVE.map((x) => -x)])].sort((a, b) => a - b);
/** Where the curve is zero over a wider range than this, it has an asymptote or a plateau, not a root. */
const WIDEST_ROOT = 0.01;

type Curve = (x: number) => number;
interface Sample {
  x: number;
  /** NaN where the curve is undefined, and 0 where rounding hides its sign. */
  y: number;
}
/** A place that may hold a zero, and the work that finds it. */
interface Lead {
  x: number;
  follow(): number[];
}

/** Up to `most` zeros, nearest to 0 first, from the crossings, dips and edges of the sampled curve. */
export async function searchZeros(
  expression: Expression,
  most: number,
  signal: AbortSignal,
): Promise<number[] | 'everywhere'> {
  const f = curveOf(expression);
  const terms = termsOf(expression).map(curveOf);
  const settled: Curve = (x) => {
    const [y, size] = [f(x), terms.reduce((sum, term) => sum + Math.abs(term(x)), 0)];
    return Math.abs(y) <= 2 * Number.EPSILON * size ? 0 : y;
  };
  const samples: Sample[] = [];
  for (const x of GRID) {
    if (samples.push({ x, y: settled(x) }) % 200 === 0) await setImmediate(undefined, { signal });
  }
  const defined = samples.filter(({ y }) => !Number.isNaN(y));
  if (defined.length > 100 && defined.every(({ y }) => y === 0)) return 'everywhere';

  const zeros: number[] = [];
  for (const lead of leadsOf(samples, f, settled).sort((a, b) => Math.abs(a.x) - Math.abs(b.x))) {
    for (const x of lead.follow()) {
      if (!zeros.some((known) => sameRoot(settled, known, x))) zeros.push(x);
    }
    if (zeros.length >= most) break;
    await setImmediate(undefined, { signal });
  }
  return zeros.slice(0, most);
}

/** Around a flat root, rounding makes the curve flicker between zero and not. */
function sameRoot(settled: Curve, a: number, b: number): boolean {
  const apart = Math.abs(a - b);
  return apart <= 1e-9 * Math.abs(a) || (apart <= WIDEST_ROOT && settled(0.6 * a + 0.4 * b) === 0);
}

function curveOf(expression: Expression): Curve {
  if (expression.kind === 'unknown') return (x) => x;
  if (expression.kind === 'number' || unknownsOf(expression).length === 0) {
    const value = valueOf(expression);
    const constant = typeof value === 'number' ? value : toNumber(value);
    return () => constant;
  }
  const { name, fn } = expression;
  if (['factorial', 'gcd', 'lcm'].includes(name)) throw new Error(`Cannot solve for an unknown in ${name}.`);
  const args = expression.args.map(curveOf);
  return (x) => {
    const y = fn.approximate(...args.map((arg) => arg(x)));
    // An infinity must not turn back into a number, as in 1/log(0).
    return Number.isFinite(y) ? y : NaN;
  };
}

function termsOf(expression: Expression): Expression[] {
  const isSum = expression.kind === 'call' && (expression.name === '+' || expression.name === '-');
  return isSum ? expression.args.flatMap(termsOf) : [expression];
}

function leadsOf(samples: Sample[], f: Curve, settled: Curve): Lead[] {
  return samples.flatMap((here, i): Lead[] => {
    const [before, after] = [samples[i - 1], samples[i + 1]];
    if (here.y === 0 && before?.y !== 0) return stretch(samples, i).map((x) => ({ x, follow: () => [x] }));
    if (!before || !after || !here.y) return [];
    const lead = (follow: () => number[]): Lead[] => [{ x: here.x, follow }];
    const edges = [before, after].filter(({ y }) => Number.isNaN(y));
    const turns = [before, after].every(({ y }) => y / here.y >= 1) && before.y !== here.y;
    return [
      ...edges.flatMap((outside) => lead(() => atEdge(f, here, outside))),
      ...(Math.sign(after.y) === -Math.sign(here.y) ? lead(() => crossing(f, here, after)) : []),
      ...(turns ? lead(() => inDip(f, settled, before, after)) : []),
    ];
  });
}

/** The one root in a short run of samples that are all zero. */
function stretch(samples: Sample[], start: number): number[] {
  let end = start;
  while (samples[end]?.y === 0) end++;
  const run = samples.slice(start, end).map(({ x }) => x);
  const [first = 0, last = 0] = [run[0], run.at(-1)];
  const [before, after] = [samples[start - 1], samples[end]];
  if (last - first > WIDEST_ROOT && run.length > 1) {
    // A curve slides into an asymptote, but drops onto a plateau.
    const drops = (from: Sample | undefined, x: number): boolean =>
      from !== undefined && Math.abs(from.y / (from.x - x)) > 1e-3;
    if (!drops(before, first) && !drops(after, last)) return [];
    throw new Error(
      `A whole range solves it, from about ${before ? first : '-infinity'} to ${after ? last : 'infinity'}.`,
    );
  }
  if (run.includes(0)) return [0];
  // Rounding beside a gap in the domain, as for sin(x)/x = 1.
  const besideGap = !before || !after || Number.isNaN(before.y + after.y);
  return run.length > 1 && besideGap ? [] : [run[run.length >> 1] ?? first];
}

/** The sign also changes at a pole or a jump, but there the curve does not shrink on the way in. */
function crossing(f: Curve, a: Sample, b: Sample): number[] {
  const [before, after] = bisect(a.x, b.x, (x) => Math.sign(f(x)) === Math.sign(a.y));
  const [x, step] = [Math.abs(f(before)) < Math.abs(f(after)) ? before : after, (b.x - a.x) / 1000];
  const gap = Math.abs(f(before) - f(after));
  const wider = Math.max(...[x - step, x + step].map((point) => Math.abs(f(point)) || 0));
  return gap < wider / 100 ? [shortest(f, x, 1e-12)] : [];
}

/** Where the domain ends, as for sqrt(x - 2.345) = 0, a root may lie on the edge or just inside it. */
function atEdge(f: Curve, inside: Sample, outside: Sample): number[] {
  const [x] = bisect(inside.x, outside.x, (point) => Number.isFinite(f(point)));
  const y = f(x);
  if (Math.sign(y) === -Math.sign(inside.y)) return crossing(f, inside, { x, y });
  // At 0 the edge is a sample itself; a curve that only tends to zero there has no root.
  const reaches = Math.abs(y) <= 1e-6 * Math.abs(inside.y) && Math.abs(x) > 1e-100;
  const isHole = Number.isFinite(f(x + (x - inside.x) * 1e-6));
  return reaches && !isHole && Math.abs(inside.y) > 1e-100 ? [shortest(f, x, 1e-12)] : [];
}

/** Between three samples of one sign the curve may touch zero, or cross it twice. */
function inDip(f: Curve, settled: Curve, before: Sample, after: Sample): number[] {
  const side = Math.sign(before.y);
  let [low, high] = [before.x, after.x];
  for (let i = 0; i < 90; i++) {
    const third = (high - low) / 3;
    if (side * f(low + third) < side * f(high - third)) high -= third;
    else low += third;
  }
  const bottom = { x: low, y: settled(low) };
  if (side * bottom.y < 0) return [...crossing(f, before, bottom), ...crossing(f, bottom, after)];
  const rim = Math.min(Math.abs(before.y), Math.abs(after.y));
  // A tangent is flat, so only half of a double's digits can be found.
  if (bottom.y === 0 && rim > 1e-12) return [shortest(settled, low, 1e-7)];
  const ulp = Number.EPSILON * Math.abs(low);
  const touches = Math.abs(bottom.y) < rim * 1e-9 && Math.abs(f(low + 100 * ulp)) > 2 * Math.abs(bottom.y);
  return touches ? [shortest(f, low, 1e-12)] : [];
}

/** The number with the fewest digits that is as good a root as `x`. */
function shortest(f: Curve, x: number, tolerance: number): number {
  for (let digits = 1; digits <= 15; digits++) {
    const short = Number(x.toPrecision(digits));
    if (Math.abs(short - x) <= tolerance * Math.abs(x) && Math.abs(f(short)) <= Math.abs(f(x))) return short;
  }
  return x;
}
