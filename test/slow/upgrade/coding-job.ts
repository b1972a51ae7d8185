// A small coding job on a scripted model, and the files that it must leave. Nothing here asks perdure what they are.
import { createHash } from 'node:crypto';
import {
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { call } from '../../support/harness.js';
import { hashOf, png } from '../../support/pictures.js';

export const SCREENSHOT = png('screenshot');
export const CHART = png('chart');
/** It makes what no snapshot holds, so a job that has lost its folder needs it to run again. */
export const SETUP = 'mkdir -p node_modules && echo installed > node_modules/tool';

/** By path: a file's content, `{ script }` for one that may be run, `{ symlink }`, or `{}` for an empty folder. */
export const FIRST_FILES = {
  'notes.txt': 'one\ntwo\n',
  'old.txt': 'obsolete\n',
  'src/deep/café ☕.txt': 'kept\n',
  'build.sh': { script: '#!/bin/sh\n' },
  'chart.png': CHART,
  latest: { symlink: 'notes.txt' },
};
/** A file of more than one 4 MB chunk. Only some runs have it, since each copy takes time. */
export const LARGE_FILE = {
  'large.bin': Buffer.alloc(5 << 20, createHash('sha512').digest().subarray(0, 61)),
};

/** The step at which the job runs its first command. */
export const FIRST_COMMAND_STEP = 4;

/** The job's tool calls. `pause` stands between the half that release 2 does and the half that is left for later. */
export const callsOf = (id, pause = []) => [
  call('write_file', { path: 'src/new.txt', content: `by ${id}\n` }),
  call('run_command', {
    command: String.raw`rm old.txt; printf '\0\1\2' > data.bin; echo once >> count.txt; echo true > go.sh; chmod +x go.sh; ln -s go.sh go; mkdir empty`,
  }),
  call('read_file', { path: 'chart.png' }),
  ...pause,
  call('edit_file', { path: 'notes.txt', old: 'two', new: 'three' }),
  call('run_command', { command: 'cat node_modules/tool > used.txt' }),
];

export function filesHalfway(id) {
  const { 'old.txt': _removed, ...kept } = FIRST_FILES;
  return {
    ...kept,
    'src/new.txt': `by ${id}\n`,
    'data.bin': Buffer.from([0, 1, 2]),
    'count.txt': 'once\n',
    'go.sh': { script: 'true\n' },
    go: { symlink: 'go.sh' },
    empty: {},
  };
}

export const filesAtEnd = (id) => ({
  ...filesHalfway(id),
  'notes.txt': 'one\nthree\n',
  'used.txt': 'installed\n',
});

export function writeFiles(dir, files) {
  for (const [path, entry] of Object.entries(files)) {
    const to = join(dir, path);
    mkdirSync(dirname(to), { recursive: true });
    if (entry.symlink) symlinkSync(entry.symlink, to);
    else writeFileSync(to, entry.script ?? entry, { mode: entry.script ? 0o755 : 0o644 });
  }
  return dir;
}

/** Files in a form that compares well and prints short: each Buffer becomes its hash. */
export const comparable = (files) =>
  Object.fromEntries(
    Object.entries(files).map(([path, entry]) => [path, Buffer.isBuffer(entry) ? hashOf(entry) : entry]),
  );

/** What a folder holds outside `.git`, in the form that `comparable` gives. */
export function readFiles(dir) {
  const entries = readdirSync(dir, { recursive: true }).flatMap((path) => {
    if (path.split('/')[0] === '.git') return [];
    const at = join(dir, path);
    const stats = lstatSync(at);
    if (stats.isSymbolicLink()) return [[path, { symlink: readlinkSync(at) }]];
    if (stats.isDirectory()) return readdirSync(at).length > 0 ? [] : [[path, {}]];
    const content = readFileSync(at, /\.(bin|png)$/.test(path) ? null : 'utf8');
    return [[path, stats.mode & 0o100 ? { script: content } : content]];
  });
  return comparable(Object.fromEntries(entries));
}
