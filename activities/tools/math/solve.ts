import { oneLine } from '../../../src/core/text.js';
import { call, parseSides, unknownsOf } from './parse.js';
import { polynomialZeros } from './polynomial.js';
import { SEARCH_RANGE, searchZeros } from './search.js';

/** sin(x) = 0 has no end of them. */
const MAX_SOLUTIONS = 10;

/** The real solutions, ascending. `method` says whether they are all there are. */
export async function solveEquation(
  text: string,
  signal: AbortSignal,
): Promise<{ solutions: number[]; method: string }> {
  const [left, right, ...others] = parseSides(text);
  if (!left || others.length > 0) throw new Error('Give one equation, with one "=".');
  const expression = right ? call('-', left, right) : left;
  const unknowns = unknownsOf(expression);
  if (unknowns.length === 0) throw new Error('No unknown to solve for. Use x, or call evaluate_expression.');
  if (unknowns.length > 1) throw new Error(`Use one unknown, not ${oneLine(unknowns.join(', '), 60)}.`);

  const exact = polynomialZeros(expression);
  const zeros = exact ?? (await searchZeros(expression, MAX_SOLUTIONS + 1, signal));
  if (zeros === 'everywhere') throw new Error('The two sides are equal wherever both are defined.');
  if (exact) return { solutions: zeros, method: 'polynomial' };
  return {
    solutions: zeros.slice(0, MAX_SOLUTIONS).sort((a, b) => a - b),
    method:
      zeros.length > MAX_SOLUTIONS
        ? `numeric search; only the ${MAX_SOLUTIONS} nearest to 0`
        : `numeric search from ${SEARCH_RANGE}; may miss some`,
  };
}
