/**
 * perdure's own files: those that it reads secrets from, and those that it writes, which hold every tenant's runs.
 * No copy of a folder, file tool or sandbox may show them.
 */
import {
  closeSync,
  constants,
  lstatSync,
  openSync,
  readSync,
  realpathSync,
  type Stats,
  statSync,
} from 'node:fs';
import { appendFile, mkdir } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import type { AgentConfig, Env } from '../core/agent-file.js';
import { inlineSecrets, SECRET_NAME } from '../core/secrets.js';
import { isS3 } from '../core/store.js';
import { cacheDir, homeDir } from './paths.js';

/** The start of the name of the folder in which an export is put together. */
export const EXPORT_DRAFT = '.perdure-export-';
/** Outputs are known by how they begin, so also when they were moved, or written by a shell's `>` or with another home. */
const EXPORT_META = /^\{\s*"format": \d+,\s*"id": ".*",\s*"firstRunId":/;
const RESULTS =
  /^\{"id":"[^"]*",("agent":"[^"]*","strategy":|"strategy":"[^"]*","row":|"status":"unstarted")/;
const EVAL_CHART = /: perdure eval<\/title>/;

/** What this process has loaded. It is shared, so that no agent of a worker reads the keys or records of another. */
const loaded = new Set<string>();

/** Call it with each file that secrets are read from, such as a `.env`. */
export function noteSecretFile(path: string): void {
  if (statOf(path)?.isFile()) loaded.add(resolve(path));
}

/** Keeps an agent's files from the other agents of this process too. */
export function noteAgentFiles(agent: AgentConfig): void {
  for (const path of ownPaths(agent)) loaded.add(path);
}

/** Lists the `--out` of a batch in the home, since of other files only a `.jsonl` is looked into. */
export async function noteResultsFile(env: Env, path: string): Promise<void> {
  await mkdir(homeDir(env), { recursive: true, mode: 0o700 });
  await appendFile(resultsList(env), `${resolve(path)}\n`);
}

/** The files and folders that are known by their place. Some may not exist. */
export function ownPaths(agent: AgentConfig): string[] {
  const { env, file, dir, store, record } = agent;
  // Such as TEMPORAL_TLS_CLIENT_KEY_PATH and AWS_SHARED_CREDENTIALS_FILE.
  const named = Object.keys(env).filter((name) => SECRET_NAME.test(name) || name === 'AWS_CONFIG_FILE');
  const files = [
    join(dir, '.env'),
    ...(file && inlineSecrets(agent).length > 0 ? [file] : []),
    ...named.map((name) => resolve(env[name] ?? '')),
  ].filter((path) => statOf(path)?.isFile());
  const folders = [
    homeDir(env),
    cacheDir(env),
    join(env.HOME ?? homedir(), '.aws'),
    ...[store, record].filter((place) => place !== undefined).filter((place) => !isS3(place)),
  ];
  return [...new Set([...loaded, ...files, ...folders])];
}

/**
 * Tells whether an entry, given with its `lstat`, is perdure's own or a link to such, under whatever name.
 * It answers for the entry alone, and a walk must not enter a folder that is. So a run's working folder, which lies
 * within the home, is not. Make a new one for each walk, as it looks up the places once.
 */
export function ownFiles(agent: AgentConfig): (path: string, stats: Stats) => boolean {
  const places = ownPaths(agent);
  // By path too, for what is made or replaced during the walk.
  const paths = new Set([...places, ...places.map(realOf)]);
  const own = identitiesOf(places);
  const results = identitiesOf(startOf(resultsList(agent.env), 2 ** 20).split('\n'));
  return function isOwn(path: string, stats: Stats): boolean {
    if (paths.has(path) || own.has(identityOf(stats))) return true;
    if (stats.isSymbolicLink()) {
      const target = statOf(path);
      return target !== undefined && isOwn(realOf(path), target);
    }
    if (stats.isDirectory())
      return basename(path).startsWith(EXPORT_DRAFT) || EXPORT_META.test(startOf(join(path, 'meta.json')));
    if (path.endsWith('chart.html')) return EVAL_CHART.test(startOf(path));
    return (path.endsWith('.jsonl') || results.has(identityOf(stats))) && RESULTS.test(startOf(path));
  };
}

function resultsList(env: Env): string {
  return join(homeDir(env), 'results-files');
}

function identityOf({ dev, ino }: Stats): string {
  return `${dev}:${ino}`;
}

function identitiesOf(paths: string[]): Set<string> {
  return new Set(paths.flatMap((path) => statOf(path) ?? []).map(identityOf));
}

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

function realOf(path: string): string {
  return statOf(path) ? realpathSync(path) : path;
}

/** The first bytes of a regular file. Empty where there is none, or it cannot be read. */
function startOf(path: string, most: number = 2048): string {
  let descriptor: number | undefined;
  try {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (!stats?.isFile()) return '';
    const bytes = Buffer.alloc(Math.min(stats.size, most));
    descriptor = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    return bytes.toString('utf8', 0, readSync(descriptor, bytes, 0, bytes.length, 0));
  } catch {
    return '';
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
