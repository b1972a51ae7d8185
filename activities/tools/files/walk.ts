import type { Dirent } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { Findings, type Pace } from './limits.js';
import { locate, type Place } from './paths.js';
import { compileGlob } from './patterns.js';
import { inFolder } from './pinned.js';

const SKIPPED = ['.git', 'node_modules'];
export const MOST_NAMES = 500;

export async function listDirectory(
  folder: Place,
  glob: string,
  pace: Pace,
): Promise<{ entries: string[]; total: number; note?: string }> {
  const wanted = compileGlob(glob);
  if (/\/./.test(glob.replace(/^\.\//, '')))
    throw new Error('pattern matches names in one folder; use find_files');
  const found = new Findings<string>(MOST_NAMES);
  for (const entry of await entriesOf(folder)) {
    if (!(await pace.mayGoOn())) break;
    const name = entry.isDirectory() ? `${entry.name}/` : entry.name;
    if (wanted(entry.name) || wanted(name)) found.add(() => name);
  }
  return { entries: found.items, total: found.total, ...found.note(pace, 'narrow the list with pattern') };
}

export async function findFiles(
  start: Place,
  glob: string,
  pace: Pace,
): Promise<{ files: string[]; total: number; note?: string }> {
  const found = new Findings<string>(MOST_NAMES);
  const unread: string[] = [];
  for await (const file of filesUnder(start, glob, pace, unread)) found.add(() => file.name);
  const note = found.note(pace, 'narrow the glob or path', unreadNotes(unread));
  return { files: found.items, total: found.total, ...note };
}

export function unreadNotes(names: string[]): string[] {
  return names.length > 0 ? [`${names.length} could not be read, such as ${names[0]}.`] : [];
}

/**
 * The regular files under a folder that fit the glob, in order. The glob only filters what the walk
 * finds, and the walk enters no symlinked folder, so neither can leave the root.
 */
export async function* filesUnder(
  start: Place,
  glob: string,
  pace: Pace,
  unread: string[],
): AsyncGenerator<Place> {
  const wanted = compileGlob(glob);
  const skipped = SKIPPED.filter((name) => !glob.split(/[/{,}]/).includes(name));

  async function* walk(folder: Place, entries: Dirent[], way: string): AsyncGenerator<Place> {
    for (const entry of entries) {
      if (!(await pace.mayGoOn())) return;
      if (skipped.includes(entry.name)) continue;
      const place = { ...folder, real: join(folder.real, entry.name), name: join(folder.name, entry.name) };
      if (entry.isDirectory()) {
        const inner = await entriesOf(place).catch(() => void unread.push(place.name));
        if (inner) yield* walk(place, inner, `${way}${entry.name}/`);
      } else if (wanted(way + entry.name) || (glob.includes('/') && wanted(place.name))) {
        const file = entry.isFile() ? place : await linkedFile(place).catch(() => undefined);
        if (file) yield file;
      }
    }
  }
  yield* walk(start, await entriesOf(start), '');
}

async function entriesOf(folder: Place): Promise<Dirent[]> {
  const entries = await inFolder(folder, (path) => readdir(path, { withFileTypes: true }));
  return entries.sort((a, b) => (a.name < b.name ? -1 : 1));
}

async function linkedFile({ root, name }: Place): Promise<Place | undefined> {
  const target = await locate(root, name);
  return (await stat(target.real)).isFile() ? target : undefined;
}
