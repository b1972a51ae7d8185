import { oneLine } from '../../../src/core/text.js';
import { FUNCTIONS } from './functions.js';

const MAX_LENGTH = 1000;
const NUMBER = /^\.?\d/;
const NAME = /^\p{L}/u;
const TOKEN = /(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[+-]?\d+)?|\p{L}[\p{L}\d_]*|\*\*|\/\/|==|\S/giu;
/** A `%` with no right operand; `7 % -3` is a remainder. */
const PERCENT = /(\d+\.?\d*|\.\d+)\s*%(?=\s*(?:$|[)*/,=+]|of\b|-\s))/g;

/** Other spellings, and mathjs's own for Python's operators. It has no `//`, so its `./` stands in. */
const SPELLINGS = new Map(
  Object.entries({
    '**': '^',
    '//': './',
    '%': 'mod',
    '==': '=',
    '[': '(',
    ']': ')',
    of: '*',
    ln: 'log',
    arcsin: 'asin',
    arccos: 'acos',
    arctan: 'atan',
  }),
);
const SYMBOLS = new Set(['+', '-', '*', '/', './', '^', 'mod', '!', '(', ')', ',', '=']);
/** Calls that the parser rewrites into operators. */
const SHORTHANDS = new Set(['sum', 'percent']);

/**
 * Rewrites Python and calculator notation for mathjs's parser: one text for each side of `=`.
 * Products are spelled out, and numbers are quoted so that their digits arrive unrounded.
 */
export function toMathjs(text: string): string[] {
  if (text.length > MAX_LENGTH) throw new Error(`Too long: the limit is ${MAX_LENGTH} characters.`);
  const tokens = (withoutThousands(plainCharacters(text)).replace(PERCENT, ' percent($1)').match(TOKEN) ?? [])
    .map((token) => token.toLowerCase())
    .map((token) => SPELLINGS.get(token) ?? token);
  return tokens
    .map((token, i) => spell(token, tokens[i - 1] ?? '(', tokens[i + 1]))
    .join(' ')
    .split('=');
}

function plainCharacters(text: string): string {
  return text
    .replace(/⁻?[⁰¹²³⁴-⁹]+/g, (power) => `^(${power})`)
    .replace(/(\d*)([¼-¾⅐-⅞])/g, '(0$1+$2)')
    .normalize('NFKC')
    .replace(/[$€£¥][1-9]\d{0,2}(?:,\d{3})+(?!\d)/g, (amount) => amount.replaceAll(',', ''))
    .replace(/[$€£¥`]|\b(?:math|np|numpy)\./gi, '')
    .replace(/[×·⋅∗]/g, '*')
    .replace(/[÷⁄]/g, '/')
    .replace(/[−–]/g, '-')
    .replaceAll('π', ' pi ')
    .replace(/√\s*([\d.]+|[a-z]+\b(?!\())/gi, '√($1)')
    .replaceAll('√', ' sqrt')
    .replace(/([\d.]+)\s*°/g, ' radians($1)')
    .replace(/\b(min|max|sum)\(\s*\[([^[\]]*)\]\s*\)/g, '$1($2)')
    .trim()
    .replace(/=\s*\??$|\?$/, '');
}

/** Between a call's arguments a comma separates, unless a zero follows it: nobody means `max(1, 000)`. */
function withoutThousands(text: string): string {
  const inCall: boolean[] = [];
  return text.replace(
    /(\p{L}[\p{L}\d]*\s*)?\(|\)|(?<![\d.])[1-9]\d{0,2}(?:,\d{3})+(?!\d)/gu,
    (match, name, at: number) => {
      if (match.endsWith('('))
        inCall.push(typeof name === 'string' && takesSeveral(name.trim().toLowerCase()));
      else if (match === ')') inCall.pop();
      else if (!inCall.at(-1) || match.includes(',0')) return match.replaceAll(',', '');
      else if (text.endsWith(', ', at) || /^[\d.]*, /.test(text.slice(at + match.length))) {
        throw new Error(`${match} could be one number or several. Leave out thousands commas.`);
      }
      return match;
    },
  );
}

function takesSeveral(name: string): boolean {
  return name === 'sum' || (FUNCTIONS.get(name)?.arity[1] ?? 0) > 1;
}

function isFunction(name: string): boolean {
  return FUNCTIONS.has(name) || SHORTHANDS.has(name);
}

function spell(token: string, before: string, after: string | undefined): string {
  const isName = NAME.test(token) && !SYMBOLS.has(token);
  const isNumber = NUMBER.test(token);
  if (!isName && !isNumber && !SYMBOLS.has(token)) {
    throw new Error(`Cannot use ${token} here. Write only numbers, operators and functions like sqrt(2).`);
  }
  if (isName && isFunction(token) && after !== '(') throw new Error(`Write ${token}(…) with brackets.`);
  // One letter before a bracket is a factor, as in x(x+1).
  if (isName && after === '(' && !isFunction(token) && !/^(.|pi|tau)$/u.test(token)) {
    const known = [...FUNCTIONS.keys()].filter((name) => NAME.test(name)).join(' ');
    throw new Error(`Unknown function ${oneLine(token, 30)}. Use: ${known} sum.`);
  }
  if (isNumber && NUMBER.test(before)) throw new Error('Two numbers need an operator between them.');
  const endsOperand = before === ')' || before === '!' || !(SYMBOLS.has(before) || isFunction(before));
  if (token === '!' && before === '!') throw new Error('Write factorial(n) in place of !!.');
  const times = endsOperand && (isName || isNumber || token === '(') ? '* ' : '';
  return times + (isNumber ? `"${token.replaceAll('_', '')}"` : token);
}
