/** The results of the file tools as a capable model reads them. JSON would escape every quote and line end. */
import type { Page } from './read.js';
import type { Match } from './search.js';

export interface Noted {
  note?: string;
}

/** Each line after its number and a tab. */
export function numberedLines(text: string, first: number): string {
  const lines = text.replace(/\n$/, '').split('\n');
  return lines.map((line, index) => `${first + index}\t${line}`).join('\n');
}

export function withNote(text: string, { note }: Noted): string {
  return note ? `${text}\n[${note}]` : text;
}

export function pageText(page: Page, { offset }: { offset?: number }): string {
  return withNote(page.content ? numberedLines(page.content, offset || 1) : '[The file is empty.]', page);
}

export function listText(lines: string[], result: Noted & { total: number }, what: string): string {
  const cut = result.total > lines.length ? `${result.total} ${what} in all. ` : '';
  return withNote(lines.join('\n') || `No ${what}.`, { note: result.note && cut + result.note });
}

export function matchesText(result: Noted & { matches: Match[]; total: number }): string {
  const lines = result.matches.map(
    ({ file, line_number: number, line, column }) =>
      `${file}:${number}:${column ? `[from column ${column}] ` : ''}${line}`,
  );
  return listText(lines, result, 'matches');
}
