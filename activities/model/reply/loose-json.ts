import { jsonrepair } from 'jsonrepair';
import { parseJson, type Json } from '../../../src/core/json.js';
import { replaceInexact } from '../../../src/core/numbers.js';

/** Repair runs on the event loop, and is slow on long text. */
const REPAIR_CHARS = 64_000;
/** A deeper value would overflow the stack of whatever handles it next. */
const MAX_DEPTH = 200;

/** Parses JSON, with a mark in place of each number that parsing would change. `inexactIn` finds the marks. */
export function parseMarked(text: string): Json | undefined {
  return parseJson(replaceInexact(text, (written) => `{"$inexact":"${written}"}`));
}

/** The first number in a value that could not be parsed exactly, as it was written. */
export function inexactIn(value: Json): string | undefined {
  return /\{"\$inexact":"([^"]+)"\}/.exec(JSON.stringify(value))?.[1];
}

/** Finds the end of the object or array that opens at `start`. If the text ends first, `open` says in what. */
export function scanJson(
  text: string,
  start: number,
): { end: number; open?: 'string' | 'bracket'; deep: boolean } {
  let depth = 0;
  let deep = false;
  let quote = '';
  let last = '';
  for (let i = start; i < text.length; i++) {
    const char = text.charAt(i);
    if (quote) {
      if (char === '\\') i++;
      else if (char === quote) quote = '';
    } else if (char === '"' || (char === "'" && '{[,:'.includes(last))) {
      quote = char;
    } else if (char === '{' || char === '[') {
      deep ||= depth >= MAX_DEPTH;
      depth++;
    } else if ((char === '}' || char === ']') && --depth === 0) {
      return { end: i + 1, deep };
    }
    if (char > ' ') last = char;
  }
  return { end: text.length, open: quote ? 'string' : 'bracket', deep };
}

/** JSON as models write it: single quotes, trailing commas, raw newlines, stray backslashes. */
export function parseLoose(text: string): Json | undefined {
  if (scanJson(text, 0).deep) return undefined;
  const strict = parseMarked(text);
  if (strict !== undefined || text.length > REPAIR_CHARS) return strict;
  // jsonrepair would drop the backslash from a Windows path or a regular expression.
  const escaped = text.replace(/\\(["'\\/bfnrt]|u[\da-fA-F]{4})?/g, (whole, known) =>
    known ? whole : '\\\\',
  );
  try {
    return parseMarked(jsonrepair(escaped));
  } catch {
    return undefined;
  }
}

/** The inside of a text that is one fenced block, else the text. */
export function unfence(text: string): string {
  const inside = /^```[\w-]*[^\S\n]*\n?([^]*)```$/.exec(text)?.[1];
  return inside === undefined || /^```/m.test(inside) ? text : inside.trim();
}
