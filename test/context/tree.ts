import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';

/** A temporary folder for one test. A name that ends in / is a folder, and `{ link }` is a symbolic link. */
export function tree(files: Record<string, string | Buffer | { link: string }> = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'perdure-')));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    const path = join(root, name);
    mkdirSync(name.endsWith('/') ? path : dirname(path), { recursive: true });
    if (typeof content === 'object' && 'link' in content) symlinkSync(content.link, path);
    else if (!name.endsWith('/')) writeFileSync(path, content);
  }
  return root;
}

/** The ways that editors save one text. */
export const SAVED_AS = Object.entries({
  'UTF-8 with a BOM': (text: string) => Buffer.from(`\ufeff${text}`),
  CRLF: (text: string) => Buffer.from(text.replaceAll('\n', '\r\n')),
  'UTF-16': (text: string) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le'),
  'Windows-1252': (text: string) => Buffer.from(text, 'latin1'),
  'no last newline': (text: string) => Buffer.from(text.trimEnd()),
});
