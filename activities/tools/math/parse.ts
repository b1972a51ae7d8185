import { createRequire } from 'node:module';
import type { MathNode } from 'mathjs';
import { CONSTANTS, FUNCTIONS, type MathFunction } from './functions.js';
import { toMathjs } from './notation.js';
import { fromDecimal, toNumber, type Ratio } from './ratio.js';

export type Expression =
  | { kind: 'number'; exact?: Ratio; approximate: number }
  | { kind: 'unknown'; name: string }
  | { kind: 'call'; name: string; fn: MathFunction; args: Expression[] };

type Mathjs = typeof import('mathjs');

const UNREADABLE = 'Cannot read that. Check the brackets and operators, as in (2 + 3) * 4.';
/** mathjs's names for the operators. */
const OPERATORS = new Map(
  Object.entries({
    add: '+',
    subtract: '-',
    multiply: '*',
    divide: '/',
    dotDivide: '//',
    mod: '%',
    pow: 'pow',
    factorial: 'factorial',
  }),
);

/** One tree for each side of `=`. mathjs only parses: nothing of its evaluator is reached. */
export function parseSides(text: string): Expression[] {
  const sides = toMathjs(text);
  // The one-file build loads in a third of the time of the modules.
  const math = createRequire(import.meta.url)('mathjs/lib/browser/math.js') as Mathjs;
  return sides.map((side) => translate(math, syntaxTree(math, side)));
}

export function call(name: string, ...args: Expression[]): Expression {
  const fn = FUNCTIONS.get(name);
  if (!fn) throw new Error(UNREADABLE);
  const [fewest, most] = fn.arity;
  if (args.length < fewest || args.length > most) {
    const count = most === fewest ? fewest : `${fewest} or ${most === Infinity ? 'more' : most}`;
    throw new Error(`${name} takes ${count} ${most === 1 ? 'number' : 'numbers'}.`);
  }
  return { kind: 'call', name, fn, args };
}

export function unknownsOf(expression: Expression): string[] {
  if (expression.kind === 'call') return [...new Set(expression.args.flatMap(unknownsOf))];
  return expression.kind === 'unknown' ? [expression.name] : [];
}

function syntaxTree(math: Mathjs, text: string): MathNode {
  try {
    return math.parse(text);
  } catch {
    // mathjs's message points into the rewritten text, which the model never saw.
    throw new Error(UNREADABLE);
  }
}

function literal(digits: string): Expression {
  const exact = fromDecimal(digits);
  return { kind: 'number', exact, approximate: toNumber(exact) };
}

function translate(math: Mathjs, node: MathNode): Expression {
  if (math.isParenthesisNode(node)) return translate(math, node.content);
  if (math.isConstantNode(node) && typeof node.value === 'string') return literal(node.value);
  if (math.isSymbolNode(node)) {
    const approximate = CONSTANTS.get(node.name);
    return approximate ? { kind: 'number', approximate } : { kind: 'unknown', name: node.name };
  }
  if (!math.isFunctionNode(node) && !math.isOperatorNode(node)) throw new Error(UNREADABLE);
  const name = typeof node.fn === 'string' ? (OPERATORS.get(node.fn) ?? node.fn) : node.fn.name;
  const args = node.args.map((arg) => translate(math, arg));
  if (name === 'unaryMinus') return call('-', literal('0'), ...args);
  if (name === 'unaryPlus' || name === 'sum') return args.reduce((a, b) => call('+', a, b), literal('0'));
  if (name === 'percent') return call('/', ...args, literal('100'));
  // As on a calculator, 200 + 10% is 220.
  const [leftIsPercent, rightIsPercent] = node.args.map((arg) => onlyPercentages(math, arg));
  if ((name === '+' || name === '-') && rightIsPercent && !leftIsPercent) {
    return call('*', ...args.slice(0, 1), call(name, literal('1'), ...args.slice(1)));
  }
  return call(name, ...args);
}

function onlyPercentages(math: Mathjs, node: MathNode): boolean {
  if (math.isFunctionNode(node)) return node.fn.name === 'percent';
  const isSum = math.isOperatorNode(node) && (node.op === '+' || node.op === '-');
  return isSum && node.args.every((arg) => onlyPercentages(math, arg));
}
