/** A value of fewer characters is replaced only as a whole word, so that a placeholder such as "x" spoils no other word. */
const SHORT = 8;
/** A longer value is replaced in pieces, since its pattern would overflow the stack of the regex compiler. */
const LONG = 1000;
/** Read backwards from a text's end: its last word, which may be the start of a value in any spelling. */
const LAST_WORD = /(?<=([!-~]{0,3000}))/y;
/** How many characters before a mark tell it from the other marks of its value. */
const LEAD_IN = 12;

/** Replaces known values in a text with marks, also where JSON or an address has escaped them. */
export class Scrubber {
  private readonly marks: ReadonlyMap<string, string>;
  /** The longest first, since one may hold another. */
  private readonly values: string[];
  private readonly pattern: RegExp;

  /** `marks` has each value with the text that takes its place. */
  constructor(marks: ReadonlyMap<string, string>) {
    this.marks = new Map(
      [...marks].flatMap(([value, mark]) => piecesOf(value).map((piece) => [piece, mark])),
    );
    this.values = [...this.marks.keys()].sort((a, b) => b.length - a.length);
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
      LAST_WORD.lastIndex = text.length;
      const wordAt = text.length - LAST_WORD.exec(text)![1]!.length;
      held = isLast
        ? ''
        : text.slice(Math.min(wordAt, ...this.values.map((value) => unfinishedAt(text, value))));
      return text.slice(0, text.length - held.length);
    };
  }

  /**
   * Undoes `scrub(original)` in a changed copy of it. A mark whose value is not in `original` stays. A value may be
   * spelt in several ways, so each mark gets the spelling that followed the same characters before.
   */
  restore(changed: string, original: string): string {
    const leadIn = (text: string, at: number): string => text.slice(Math.max(0, at - LEAD_IN), at);
    const shown = this.scrub(original);
    const spellings = new Map<string, { found: string; after: string }[]>();
    let shift = 0;
    for (const match of original.matchAll(this.pattern)) {
      const [found, ...groups] = match;
      const mark = this.markOf(groups);
      const spelling = { found, after: leadIn(shown, match.index + shift) };
      if (!spellings.get(mark)?.push(spelling)) spellings.set(mark, [spelling]);
      shift += mark.length - found.length;
    }
    if (spellings.size === 0) return changed;
    const anyMark = new RegExp(
      [...spellings.keys()].map((mark) => mark.replace(/\W/g, '\\$&')).join('|'),
      'g',
    );
    const counts = new Map<string, number>();
    return changed.replace(anyMark, (mark, at: number) => {
      const [all, count] = [spellings.get(mark)!, counts.get(mark) ?? 0];
      counts.set(mark, count + 1);
      const [inOrder, after] = [all[count] ?? all[0]!, leadIn(changed, at)];
      return (inOrder.after === after ? inOrder : (all.find((one) => one.after === after) ?? inOrder)).found;
    });
  }

  private markOf(groups: unknown[]): string {
    return this.marks.get(this.values[groups.findIndex((group) => group !== undefined)]!)!;
  }
}

/** Of about equal length, so that none is short enough to occur by chance. */
function piecesOf(value: string): string[] {
  const count = Math.ceil(value.length / LONG);
  const startOf = (n: number): number => (n * value.length) / count;
  return Array.from({ length: count }, (_, n) => value.slice(startOf(n), startOf(n + 1)));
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
