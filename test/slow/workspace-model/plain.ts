// The oracle: a plain folder, in which node:fs, bash and git do the work. It uses none of perdure's code.
// Paths are Latin-1 strings, one character for each byte, since a name need not be UTF-8.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

/** Both sides' commands get these, so that their commits have the same hashes. */
export const GIT_ENV = {
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_CONFIG_GLOBAL: '/dev/null',
  GIT_LITERAL_PATHSPECS: '1',
  LC_ALL: 'C',
  ...Object.fromEntries(
    ['AUTHOR', 'COMMITTER'].flatMap((role) => [
      [`GIT_${role}_NAME`, 'test'],
      [`GIT_${role}_EMAIL`, 'test@example.com'],
      [`GIT_${role}_DATE`, '2020-01-01T00:00:00Z'],
    ]),
  ),
};
/** The one name under which commands leave untracked files in excluded folders. A run may keep those or lose them. */
export const SCRATCH = 'scratch.tmp';
/** Longer than a tick of the clock that stamps files. */
const TICK_MS = 15;

export const bytePath = (text: string): string => Buffer.from(text).toString('latin1');
export const textPath = (path: string): string => Buffer.from(path, 'latin1').toString();
export const at = (dir: string, path: string): Buffer => Buffer.from(`${dir}/${path}`, 'latin1');
export const quote = (path: string): string =>
  /^[\w./]+$/.test(path)
    ? path
    : `$'${path.replace(/[^ -~]|['\\]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`)}'`;

/** Gives what a script prints, and rejects if it fails. */
export function bash(cwd: string, script: string, { env = {}, input = '' } = {}): Promise<string> {
  const options = {
    cwd,
    env: { PATH: process.env.PATH, ...GIT_ENV, ...env },
    maxBuffer: 2 ** 26,
    timeout: 120_000,
  };
  return new Promise((resolve, reject) => {
    execFile('bash', ['-c', script], { ...options, encoding: 'latin1' }, (error, stdout) =>
      error ? reject(new Error(error.message)) : resolve(stdout),
    )
      .stdin!.on('error', () => {})
      .end(input);
  });
}

/** What each path holds, in words: `file MODE CONTENT`, `link TARGET` or `folder MODE`. */
export type Listing = Record<string, string>;

/** Everything but `.git` and scratch files. Of the folders only those made to stay empty, since a scratch file may keep any other. */
export function listing(dir: string, prefix: string = '', found: Listing = {}): Listing {
  for (const name of readdirSync(at(dir, prefix), 'latin1').sort()) {
    if (name === '.git' || name === SCRATCH) continue;
    const [path, place] = [prefix + name, at(dir, prefix + name)];
    const stats = lstatSync(place);
    const mode = (stats.mode & 0o777).toString(8);
    if (stats.isSymbolicLink()) found[path] = `link ${readlinkSync(place, 'latin1')}`;
    else if (stats.isFile()) {
      const bytes = readFileSync(place);
      const content =
        bytes.length > 200
          ? `sha1 ${createHash('sha1').update(bytes).digest('hex')}`
          : bytes.toString('latin1');
      found[path] = `file ${mode} ${content}`;
    } else {
      if (name.startsWith('empty')) found[path] = `folder ${mode}`;
      listing(dir, `${path}/`, found);
    }
  }
  return found;
}

/** As git sees them: no folders, and no permission but that to execute. */
export function asGitSees(files: Listing): Listing {
  return Object.fromEntries(
    Object.entries(files)
      .filter(([, what]) => !what.startsWith('folder'))
      .map(([path, what]) => [
        path,
        what.replace(/^file (\d)\d\d/, (_, owner) => `file ${owner % 2 ? 'x' : '-'}`),
      ]),
  );
}

/** The places where a source or an operation may make a repository. */
export const REPOSITORIES = ['.', 'vendor/dep', 'tools/fresh'];
export const repositoriesIn = (dir: string): string[] =>
  REPOSITORIES.filter((path) => existsSync(`${dir}/${path}/.git/HEAD`));

/** Checks each repository in a folder, and gives its branches, its stashes and its index. */
export function gitState(dir: string): Promise<string> {
  const state =
    'git fsck --no-dangling; git symbolic-ref HEAD; git for-each-ref; git stash list; git ls-files -s';
  return bash(dir, ['set -e', ...repositoriesIn(dir).map((path) => `(cd ${path}; ${state})`)].join('; '));
}

/** Asks git for the untracked files of a folder, all of them or those that it ignores. `spare` is an empty repository. */
export async function untracked(dir: string, spare: string, which: 'all' | 'ignored'): Promise<Set<string>> {
  const list = (flags: string): string => `git ls-files -z --others ${flags}`;
  const script = `git rev-parse 2>/dev/null || export GIT_DIR=${spare} GIT_WORK_TREE=.; ${list(which === 'all' ? '' : '--ignored --exclude-standard')}`;
  const paths = new Set<string>();
  for (const repository of new Set(['.', ...repositoriesIn(dir)])) {
    const prefix = repository === '.' ? '' : `${repository}/`;
    for (const path of (await bash(`${dir}/${repository}`, script)).split('\0'))
      if (path && !path.endsWith('/')) paths.add(prefix + path);
  }
  return paths;
}

export class PlainFolder {
  /** When each operation ended. */
  private readonly ends: number[] = [];

  /** `top` is the repository around `dir`, or `dir` itself. */
  constructor(
    readonly top: string,
    readonly dir: string,
  ) {}

  /** Like a run's commands, it does not see a repository above the folder. */
  run(script: string): Promise<string> {
    return bash(this.dir, script, { env: { GIT_CEILING_DIRECTORIES: dirname(this.dir) } });
  }

  async endOperation(): Promise<void> {
    this.ends.push(Date.now() + 1);
    await sleep(TICK_MS);
  }

  /**
   * The same for files that one operation wrote, whose times may or may not be equal. For any two others, a run must
   * agree with this folder on which is newer.
   */
  ageOf(path: string): number {
    const { mtimeMs } = lstatSync(at(this.dir, path));
    return mtimeMs < Date.now() - 86_400_000 ? mtimeMs : this.ends.findIndex((end) => mtimeMs <= end);
  }
}
