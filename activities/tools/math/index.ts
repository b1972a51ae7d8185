import { z } from 'zod';
import { defineTool, type ToolDefinition } from '../../../src/core/tools.js';
import { evaluateExpression } from './evaluate.js';
import { solveEquation } from './solve.js';
import { MAX_NUMBERS, summarise } from './statistics.js';
import { convert } from './units.js';

const WRITTEN_NUMBER = /^[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;

/** Models quote numbers, and copy currency signs and thousands commas from the task. */
const number = z.preprocess((value) => {
  if (typeof value !== 'string') return value;
  const text = value
    .replace(/[$€£¥]/, '')
    .replace('−', '-')
    .trim();
  return WRITTEN_NUMBER.test(text) ? Number(text.replaceAll(',', '')) : value;
}, z.number());

/** A refinement, not a bound, so that the limit costs the prompt nothing. */
const numbers = z.preprocess(
  (value) => {
    const list = typeof value === 'string' ? splitList(value) : value;
    // One too many is enough to be refused.
    return Array.isArray(list) ? list.slice(0, MAX_NUMBERS + 1) : list;
  },
  z
    .array(number)
    .refine(({ length }) => length > 0 && length <= MAX_NUMBERS, `give 1 to ${MAX_NUMBERS} numbers`),
);

const formula = z.preprocess((value) => (typeof value === 'number' ? String(value) : value), z.string());

/** Where spaces part the numbers, a comma with no space after it marks thousands. */
function splitList(text: string): string[] {
  const list = text.replace(/[[\]]/g, '').trim();
  return list.split(/\s/.test(list) ? /[,;]?\s+/ : /[,;]/).filter(Boolean);
}

// A small model reads these on every call: each word costs it time.
export const mathTools: ToolDefinition[] = [
  defineTool({
    name: 'evaluate_expression',
    description: 'Add, subtract, multiply, divide or calculate anything, e.g. 2*(3+4)^2/sqrt(5)',
    input: z.object({ expression: formula }),
    effect: 'read',
    run: ({ expression }) => ({ result: evaluateExpression(expression) }),
  }),
  defineTool({
    name: 'unit_convert',
    description: 'Convert units, e.g. mi to km',
    input: z.object({ value: number, from_unit: z.string(), to_unit: z.string() }),
    effect: 'read',
    run: ({ value, from_unit, to_unit }) => convert(value, from_unit, to_unit),
  }),
  defineTool({
    name: 'statistics_summary',
    description: 'Mean, median and stdev of a list',
    input: z.object({ numbers }),
    effect: 'read',
    run: (args) => summarise(args.numbers),
  }),
  defineTool({
    name: 'solve_equation',
    description: 'Solve for one unknown, e.g. 2x+1=7',
    input: z.object({ equation: formula }),
    effect: 'read',
    run: ({ equation }, { signal }) => solveEquation(equation, signal),
  }),
];
