/** A value of fewer characters is replaced only as a whole word, so that a placeholder such as "x" spoils no other word. */
const SHORT = 8;

/** Replaces known values in a text with marks, also where JSON or an address has escaped them. */
export class Scrubber {
  /** The longest first, since one may hold another. */
  private readonly values: string[];
  private readonly pattern: RegExp;

  /** `marks` has each value with the text that takes its place. */
  constructor(private readonly marks: ReadonlyMap<string, string>) {
    this.values = [...marks.keys()].filter(Boolean).sort((a, b) => b.length - a.length);
    this.pattern = new RegExp(this.values.map((value) => `(${patternOf(value)})`).join('|') || '(?!)', 'gi');
  }

  /** A scrubber that puts the same mark for each value. */
  static of(values: readonly string[], mark: string): Scrubber {
    return new Scrubber(new Map(values.map((value) => [value, mark])));
  }

  scrub(text: string): string {
    return text.replace(this.pattern, (_found, ...groups: unknown[]) => this.markOf(groups));
  }

  /** Scrubs a text that comes in pieces. What may be the start of a value is held back for the next piece, or the last. */
  stream(): (piece: string, isLast?: boolean) => string {
    let held = '';
    return (piece, isLast = false) => {
      const text = this.scrub(held + piece);
      const starts = isLast ? [] : this.values.map((value) => unfinishedAt(text, value));
      held = text.slice(Math.min(text.length, ...starts));
      return text.slice(0, text.length - held.length);
    };
  }

  /** Undoes `scrub(original)` in a changed copy of it. A mark whose value is not in `original` stays. */
  restore(changed: string, original: string): string {
    const spellings = new Map<string, string[]>();
    for (const [found, ...groups] of original.matchAll(this.pattern)) {
      const mark = this.markOf(groups);
      if (!spellings.get(mark)?.push(found)) spellings.set(mark, [found]);
    }
    let text = changed;
    for (const [mark, found] of spellings) {
      let index = 0;
      text = text.replaceAll(mark, () => found[index++] ?? found[0]!);
    }
    return text;
  }

  private markOf(groups: unknown[]): string {
    return this.marks.get(this.values[groups.findIndex((group) => group !== undefined)]!)!;
  }
}

function patternOf(value: string): string {
  const spellings = value.replace(/[^a-z\d]/giu, spellingsOf);
  return value.length < SHORT ? `(?<![\\w-])${spellings}(?![\\w-])` : spellings;
}

/** A pattern for a character as it is, and as an address or JSON escapes it. In a query, `+` is a space. */
function spellingsOf(char: string): string {
  if (char === ' ') return '(?:[ +]|%(?:25)?2[0b])';
  // A lone surrogate would throw.
  const encoded = char < '\x80' ? `%${hex(char, 2)}` : encodeURIComponent(char.replace(/\p{Cs}/u, '\ufffd'));
  const escaped = char < ' ' ? `|\\${JSON.stringify(char).slice(1, -1)}` : '';
  const literal = `\\\\?${char.replace(/\W/, '\\$&')}`;
  return `(?:${encoded.replaceAll('%', '%(?:25)?')}|\\\\u${hex(char, 4)}${escaped}|${literal})`;
}

function hex(char: string, digits: number): string {
  return char.charCodeAt(0).toString(16).padStart(digits, '0');
}

/** Where the end of `text` is the start of `value`, or else the length of `text`. */
function unfinishedAt(text: string, value: string): number {
  let at = text.indexOf(value[0]!, text.length - value.length + 1);
  while (at >= 0 && !value.startsWith(text.slice(at))) at = text.indexOf(value[0]!, at + 1);
  return at < 0 ? text.length : at;
}
