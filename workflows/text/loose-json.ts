import type { Json, JsonObject } from '../../src/core/json.js';
import { isExact } from '../../src/core/numbers.js';

const MAX_DEPTH = 64;
const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]?\d+)?$/i;
const WORDS = new Map<string, Json>([
  ['true', true],
  ['True', true],
  ['false', false],
  ['False', false],
  ['null', null],
  ['None', null],
]);
const ESCAPES: Record<string, string> = { n: '\n', t: '\t', r: '\r', b: '\b', f: '\f', '\n': '' };

class Unreadable extends Error {}

/** The value that starts at `from`, and where it ends. */
export function readValue(text: string, from: number): { value: Json; end: number } | undefined {
  return attempt(text, from, (reader) => reader.value(0));
}

/** The whole text as a call's arguments: `1, "mi", to_unit="km"`. */
export function readArguments(text: string): { positional: Json[]; named: JsonObject } | undefined {
  const read = attempt(`${text})`, 0, (reader) => reader.callArguments());
  return read?.end === text.length + 1 ? read.value : undefined;
}

function attempt<T>(
  text: string,
  from: number,
  read: (reader: Reader) => T,
): { value: T; end: number } | undefined {
  const reader = new Reader(text, from);
  try {
    return { value: read(reader), end: reader.at };
  } catch (error) {
    if (error instanceof Unreadable) return undefined;
    throw error;
  }
}

/**
 * JSON as models write it: also Python literals, unquoted keys and values, raw line breaks in strings and
 * trailing commas. Text that was cut off is never completed, since a tool would act on half an argument.
 */
class Reader {
  constructor(
    private readonly text: string,
    public at: number,
  ) {}

  value(depth: number): Json {
    if (depth > MAX_DEPTH) throw new Unreadable();
    if (this.take(/\{/y))
      return Object.fromEntries(this.list(/\}/y, () => [this.key(), this.value(depth + 1)]));
    if (this.take(/\[/y)) return this.list(/\]/y, () => this.value(depth + 1));
    return this.string() ?? this.bare();
  }

  callArguments(): { positional: Json[]; named: JsonObject } {
    const items = this.list(/\)/y, () => [this.take(/(\w+) ?=(?!=)/y)?.[1], this.value(1)] as const);
    return {
      positional: items.filter(([name]) => name === undefined).map(([, value]) => value),
      named: Object.fromEntries(items.filter(([name]) => name !== undefined)) as JsonObject,
    };
  }

  private list<T>(close: RegExp, item: () => T): T[] {
    const items: T[] = [];
    while (!this.take(close)) {
      items.push(item());
      if (this.take(close)) break;
      if (!this.take(/,/y)) throw new Unreadable();
    }
    return items;
  }

  private key(): string {
    const key = this.string() ?? this.take(/[\w$-]+/y)?.[0];
    if (key === undefined || !this.take(/[:=]/y)) throw new Unreadable();
    return key;
  }

  private string(): string | undefined {
    const opening = this.take(/"""|'''|["'“]/y)?.[0];
    if (!opening) return undefined;
    const [start, closing] = [this.at, opening === '“' ? '”' : opening];
    while (!this.text.startsWith(closing, this.at)) {
      if (this.at >= this.text.length) throw new Unreadable();
      this.at += this.text[this.at] === '\\' ? 2 : 1;
    }
    const body = this.text.slice(start, this.at);
    this.at += closing.length;
    // An unknown escape keeps its backslash, as a pattern such as \d needs.
    return body.replace(
      /\\(?:u([\da-fA-F]{4})|([ntrbf\n\\/"']))/g,
      (_escape, hex?: string, char: string = '') =>
        hex ? String.fromCharCode(parseInt(hex, 16)) : (ESCAPES[char] ?? char),
    );
  }

  /** A number, a word such as `None`, or unquoted text such as `max(2, 3) * 4`. */
  private bare(): Json {
    const start = this.at;
    for (let depth = 0; this.at < this.text.length; this.at++) {
      const char = this.text.charAt(this.at);
      if ('"{['.includes(char)) throw new Unreadable();
      if (char === '\n' || (depth === 0 && ',)]}'.includes(char))) break;
      if (char === '(' || char === ')') depth += char === '(' ? 1 : -1;
    }
    const word = this.text.slice(start, this.at).trim();
    if (!word) throw new Unreadable();
    // A number that parsing would change stays text, so a tool gets its digits or refuses it.
    if (NUMBER.test(word) && isExact(word)) return Number(word);
    const known = WORDS.get(word);
    return known === undefined ? word : known;
  }

  /** Skips white space, then consumes the sticky pattern if it is next. */
  private take(pattern: RegExp): RegExpExecArray | null {
    while (/\s/.test(this.text.charAt(this.at))) this.at++;
    pattern.lastIndex = this.at;
    const match = pattern.exec(this.text);
    if (match) this.at = pattern.lastIndex;
    return match;
  }
}
