import { stat } from 'node:fs/promises';
import type { RE2JS } from 're2js';
import { sliceText } from '../../../src/core/text.js';
import { Findings, type Pace } from './limits.js';
import type { Place } from './paths.js';
import { compilePattern, type LinePattern } from './patterns.js';
import { NotText, textOf } from './read.js';
import type { IsSkipped } from './skipped.js';
import { filesUnder, type LeftOut, leftOutNotes } from './walk.js';

export const MOST_MATCHES = 100;
const EXCERPT = 300;
/** A longer line is searched in windows, which overlap so that no shorter match falls between two. */
const WINDOW = 4096;
const OVERLAP = 1024;

export interface Match {
  file: string;
  line_number: number;
  line: string;
  /** Where an excerpt of a long line starts. */
  column?: number;
}

export async function searchFiles(
  start: Place,
  source: string,
  glob: string,
  pace: Pace,
  isSkipped?: IsSkipped,
): Promise<{ matches: Match[]; total: number; note?: string }> {
  const pattern = compilePattern(source);
  const found = new Findings<Match>(MOST_MATCHES);
  const leftOut: LeftOut = { unread: [], skipped: [] };
  const guessed: string[] = [];
  async function search(file: Place): Promise<void> {
    let guess: string | undefined;
    const before = found.total;
    await searchFile(
      file,
      textOf(file, pace, (encoding) => (guess = encoding)),
      pattern,
      found,
      pace,
    );
    // A wrong guess garbles a line that is shown, or hides one from a pattern that is not plain ASCII.
    if (guess && (found.total > before || /[^ -~]|\\[pPx]/.test(source)))
      guessed.push(`${file.name}, read as ${guess}`);
  }
  if ((await stat(start.real)).isDirectory()) {
    for await (const file of filesUnder(start, glob, pace, leftOut, isSkipped)) {
      await search(file).catch((error: unknown) => {
        pace.signal.throwIfAborted();
        if (!(error instanceof NotText)) leftOut.unread.push(file.name);
      });
    }
  } else {
    await search(start);
  }
  const guesses =
    guessed.length > 0 ? [`Files that are not UTF-8: ${guessed.length}, such as ${guessed[0]}.`] : [];
  const note = found.note(pace, 'narrow the pattern, path or glob', [
    ...leftOutNotes(leftOut, found.total === 0),
    ...guesses,
  ]);
  return { matches: found.items, total: found.total, ...note };
}

async function searchFile(
  file: Place,
  pieces: AsyncIterable<string>,
  pattern: LinePattern,
  found: Findings<Match>,
  pace: Pace,
): Promise<void> {
  let number = 1;
  /** Characters of this line that earlier windows covered. */
  let passed = 0;
  let matched = false;

  function look(text: string, endsLine: boolean): void {
    const regex = pattern(passed === 0, endsLine);
    if (matched || !regex.test(text)) return;
    matched = true;
    found.add(() => ({ file: file.name, line_number: number, ...excerpt(text, passed, regex) }));
  }

  let open = '';
  for await (const piece of pieces) {
    const lines = (open + piece).split('\n');
    open = lines.pop()!;
    for (const line of lines) {
      look(line, true);
      number++;
      passed = 0;
      matched = false;
    }
    if (open.length > WINDOW) {
      look(open, false);
      passed += open.length - OVERLAP;
      open = open.slice(-OVERLAP);
    }
  }
  if (open && !pace.overdue) look(open, true);
}

function excerpt(text: string, passed: number, regex: RE2JS): Pick<Match, 'line' | 'column'> {
  if (text.length <= EXCERPT) return { line: text };
  const matcher = regex.matcher(text);
  matcher.find();
  const from = Math.max(0, matcher.start() - EXCERPT / 3);
  return { line: sliceText(text, from, from + EXCERPT), column: passed + from + 1 };
}
