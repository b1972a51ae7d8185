// Makes a user's folder from a seed, and the plain folder that a run of it must begin with.
import { chmodSync, mkdirSync, readlinkSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import type { Dice } from './dice.js';
import { at, bash, bytePath, listing, PlainFolder, SCRATCH, untracked } from './plain.js';

export const EXCLUDE = ['target', 'node_modules'];
export const INCLUDE = ['settings.local'];
export const isExcluded = (path: string): boolean => path.split('/').some((name) => EXCLUDE.includes(name));

export const FOLDERS = [
  '',
  '',
  'src/',
  'src/',
  'src/deep/er/',
  'src/target/',
  'build/',
  'vendor/dep/',
  'node_modules/pkg/',
  bytePath('my döcs/'),
];
export const NAMES = [
  'a.c',
  'b.c',
  'a.o',
  'run.sh',
  'out.log',
  'keep.log',
  'two words',
  '-dash',
  'it\'s "so"',
  'back\\slash',
  '[x]*',
  bytePath('日本é.md'),
];
/** Only a command can make these. */
export const ODD_NAMES = ['not utf8 \xff\xfe', 'new\nline', 'tab\tbed', 'space '];
export const RULES = [
  'build/',
  '*.o',
  '*.log',
  '!keep.log',
  '/src/deep/',
  'node_modules',
  '!a.o',
  '/results',
];
/** These turn from files into folders and links, and back. */
export const SHIFTING = ['thing', 'src/thing'];
/** git ignores it, so it may change without a new time, which would mislead git. */
export const STAMP = 'stamp.cache';
export const KEEP_OUT_OF_GIT = `printf '%s\\n' ${SCRATCH} ${STAMP} >> .git/info/exclude`;
const INIT = `git init -q -b main --template= && mkdir .git/info && ${KEEP_OUT_OF_GIT}`;
export const FIRST_COMMIT = `${INIT} && git add -A 2>/dev/null && git commit -qm first --allow-empty`;
const LONG_AGO = 1_600_000_000;

export type Layout = 'repository' | 'subfolder' | 'no repository';

/** Fills `from`, whose parent is empty, and makes that parent a repository where the layout is a subfolder. */
export async function makeSource(dice: Dice, from: string): Promise<Layout> {
  const layout = dice.weighted<Layout>({ repository: 6, subfolder: 2, 'no repository': 1 });
  const put = (path: string, content: string | Buffer = `${dice.line()}\n`): string => {
    mkdirSync(at(from, posix.dirname(path)), { recursive: true });
    writeFileSync(at(from, path), content);
    const time = LONG_AGO + dice.below(1_000_000) / 8;
    utimesSync(at(from, path), time, time);
    return path;
  };
  const rules = (): string => `${RULES.filter(() => dice.chance(45)).join('\n')}\n`;
  const made = Array.from({ length: 10 + dice.below(10) }, () => put(dice.pick(FOLDERS) + dice.pick(NAMES)));
  for (const path of made) if (dice.chance(25)) chmodSync(at(from, path), dice.pick([0o755, 0o600, 0o664]));
  for (const path of ['src/target/lib.rs', 'vendor/dep/code.c', `odd/${dice.pick(ODD_NAMES)}`]) put(path);
  for (const path of SHIFTING) put(dice.chance(50) ? path : `${path}/in`);
  put('picture.bin', Buffer.from([0, 255, 13, 10, dice.below(256)]));
  if (dice.chance(15)) for (let n = 0; n < 300; n++) put(`many/${n}`);
  mkdirSync(at(from, 'empty'), 0o750);
  symlinkSync('src/target/lib.rs', at(from, 'relative'));
  symlinkSync('nowhere', at(from, 'src/broken'));
  for (const folder of ['', 'src/', 'vendor/dep/'])
    if (!folder || dice.chance(50)) put(`${folder}.gitignore`, `${rules()}*.local\n`);

  if (layout !== 'no repository' && dice.chance(50)) await bash(join(from, 'vendor/dep'), FIRST_COMMIT);
  if (layout === 'subfolder') put('../.gitignore', `${rules()}/app/odd/\n`);
  if (layout !== 'no repository') {
    const top = layout === 'subfolder' ? join(from, '..') : from;
    await bash(
      top,
      `${FIRST_COMMIT} && cd ${from} && git add -f src/target && git commit -qm more --allow-empty`,
    );
  }
  // What a user has done since the last commit. No operation uses the last four names, so they are in the way of none.
  if (dice.chance(50)) put(dice.pick(made));
  if (dice.chance(50)) symlinkSync(join(from, 'picture.bin'), at(from, 'src/absolute'));
  for (const path of [
    'draft.txt',
    'settings.local',
    'secret.local',
    'build/stale',
    'node_modules/dep/index.js',
  ])
    put(path);
  return layout;
}

/** Copies the user's folder, and takes out what a run is not given. Also gives those paths. */
export async function firstCopy(
  from: string,
  top: string,
  spare: string,
): Promise<{ plain: PlainFolder; leftOut: Set<string> }> {
  await bash(from, `cp -a .. ${top}`);
  const dir = join(top, posix.basename(from));
  const ignored = [...(await untracked(dir, spare, 'ignored'))].filter((path) => !INCLUDE.includes(path));
  const leftOut = new Set([...ignored, ...[...(await untracked(dir, spare, 'all'))].filter(isExcluded)]);
  for (const path of leftOut) rmSync(at(dir, path));
  for (const [path, what] of Object.entries(listing(dir))) {
    if (!what.startsWith('link /')) continue;
    const target = posix.relative(join(from, posix.dirname(path)), readlinkSync(at(dir, path), 'latin1'));
    rmSync(at(dir, path));
    symlinkSync(target, at(dir, path));
  }
  return { plain: new PlainFolder(top, dir), leftOut };
}
