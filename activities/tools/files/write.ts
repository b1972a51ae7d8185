import { randomUUID } from 'node:crypto';
import { access, constants, mkdir, open, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { iconv } from '../../../src/host/encoding.js';
import type { Place } from './paths.js';
import { bytesOf, requireFile, textEncoding } from './read.js';

const EDIT_MEGABYTES = 8;

/** A reader, or a crash, finds the old content or the new, never a part. */
export async function writeAtomically({ real, name }: Place, bytes: Buffer): Promise<void> {
  const before = await stat(real).catch(() => undefined);
  if (before) {
    requireFile(before, name);
    // A rename would replace a read-only file too.
    await access(real, constants.W_OK);
  }
  await mkdir(dirname(real), { recursive: true });
  const draft = join(dirname(real), `.perdure-${randomUUID()}.tmp`);
  const file = await open(draft, 'wx', before?.mode);
  try {
    await file.writeFile(bytes);
    if (before) {
      await file.chown(before.uid, before.gid).catch(() => {}); // Only root may give a file away.
      await file.chmod(before.mode);
    }
    await file.sync();
    await rename(draft, real);
  } finally {
    await file.close();
    await rm(draft, { force: true });
  }
}

/** Replaces the one occurrence of a text, leaves every other byte alone, and gives its line number. */
export async function replaceOnce(place: Place, old: string, replacement: string): Promise<number> {
  if ((await stat(place.real)).size > EDIT_MEGABYTES * 2 ** 20)
    throw new Error(`${place.name} is over ${EDIT_MEGABYTES} MB, too large to edit`);
  const bytes = await buffer(await bytesOf(place));
  const encoding = textEncoding(bytes, place.name);
  const text = iconv().decode(bytes, encoding, { stripBOM: false });
  if (!iconv().encode(text, encoding).equals(bytes))
    throw new Error(`${place.name} is binary or damaged; only text can be edited`);
  const plain = withLf(text);
  const sought = withLf(old);
  const at = plain.indexOf(sought);
  if (at < 0) throw new Error(`old is not in ${place.name}; read the file and copy the text exactly`);
  if (plain.includes(sought, at + 1)) {
    throw new Error(`old is in ${place.name} more than once; add the lines around it`);
  }
  const start = advance(text, 0, at);
  const end = advance(text, start, sought.length);
  const nextBreak = text.indexOf('\n', start);
  const crlf = text[(nextBreak < 0 ? text.lastIndexOf('\n') : nextBreak) - 1] === '\r';
  const inserted = withLf(replacement).replaceAll('\n', crlf ? '\r\n' : '\n');
  await writeAtomically(place, encode(text.slice(0, start) + inserted + text.slice(end), encoding));
  return plain.slice(0, at).split('\n').length;
}

/** iconv-lite would write "?" for a character that the encoding lacks. */
function encode(text: string, encoding: string): Buffer {
  const bytes = iconv().encode(text, encoding);
  const back = iconv().decode(bytes, encoding, { stripBOM: false });
  const lost = back !== text && Array.from(text).find((char) => !back.includes(char));
  if (!lost) return bytes;
  throw new Error(`the file is in ${encoding}, which has no "${lost}"; write_file saves it as UTF-8`);
}

function withLf(text: string): string {
  return text.replaceAll('\r\n', '\n');
}

/** The index `count` characters on, where CRLF counts as one. */
function advance(text: string, from: number, count: number): number {
  let index = from;
  for (let i = 0; i < count; i++) index += text.startsWith('\r\n', index) ? 2 : 1;
  return index;
}
