import { exec } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { appendFileSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { verify } from '../support/arena.js';
import { env } from '../support/child.js';
import { median, megabytes, ratioRow, shown, timed, times } from '../support/figures.js';
import { newJob } from '../support/job.js';

const CHANGES = 7;
const NAME = '`git add -A && git write-tree`';

const pathOf = (index) =>
  `part${Math.floor(index / 400)}/module${Math.floor(index / 20) % 20}/file${index}.js`;

/** Files of 1 to 8 KB, twenty to a folder, that compress about as well as source code. */
function project(arena, files) {
  const folder = arena.folder();
  for (let index = 0; index < files; index++) {
    const noise = createHash('shake256', { outputLength: 100 * (1 + (index % 8)) }).update(String(index));
    const path = join(folder, pathOf(index));
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(
      path,
      noise.digest('hex').replace(/(.{6})(.{4})/g, 'export const name$1 = compute(input, "$2");\n'),
    );
  }
  return folder;
}

async function besideGit(arena, ours, files) {
  const folder = project(arena, files);
  const shell = (command, repository) =>
    promisify(exec)(command, { cwd: folder, env: { ...env, GIT_DIR: repository, GIT_WORK_TREE: folder } });
  let git;
  const firsts = [];
  for (let round = 0; round < arena.sizes.fewRounds; round++) {
    const repository = arena.folder();
    await shell('git init -q', repository);
    git = () => timed(() => shell('git add -A && git write-tree', repository));
    await ours.call('begin', folder, arena.folder());
    firsts.push({ ours: await ours.call('snapshot'), git: await git() });
  }
  const changes = [];
  for (let round = 0; round < CHANGES; round++) {
    appendFileSync(join(folder, pathOf((round * 997) % files)), '// One more line.\n');
    const before = await ours.call('stored');
    const ms = await ours.call('snapshot');
    changes.push({ ours: ms, git: await git(), bytes: (await ours.call('stored')) - before });
  }
  const row = (measure, rounds, atMost) => {
    const of = (key) => median(rounds.map((round) => round[key]));
    return ratioRow(`${shown(files)} files: ${measure}`, 'ms', of('ours'), [NAME, of('git')], { atMost });
  };
  const kilobytes = Math.max(...changes.map(({ bytes }) => bytes)) / 1000;
  return [
    row('first snapshot', firsts, 0.5),
    row('after a one-line change', changes, 1.2),
    {
      measure: `${shown(files)} files: stored for that change`,
      ours: `${shown(kilobytes)} KB`,
      target: 'under 20 KB',
      met: kilobytes < 20,
    },
  ];
}

async function largeFile(arena, ours) {
  const [folder, store] = [arena.folder(), arena.folder()];
  for (let written = 0; written < arena.sizes.largeFileMb; written++)
    appendFileSync(join(folder, 'large'), randomBytes(2 ** 20));
  await ours.call('begin', folder, store);
  await ours.call('snapshot');
  const peak = megabytes(await ours.call('peakMemory'));
  for (const one of [folder, store]) rmSync(one, { recursive: true });
  return {
    measure: `Peak memory, snapshot of a file of ${shown(arena.sizes.largeFileMb)} MiB`,
    ours: `${shown(peak)} MB`,
    target: 'at most 300 MB',
    met: peak <= 300,
  };
}

export async function snapshots(arena) {
  const store = await arena.store('perdure');
  const ours = await arena.start('snapshots', store.settings);
  // First, so that the peak is that of the large file.
  const large = await largeFile(arena, ours);
  const { files } = arena.sizes;
  const rows = [
    ...(await besideGit(arena, ours, files)),
    ...(await besideGit(arena, ours, files * 10)),
    large,
  ];
  await ours.stop();
  await store.stop();
  return rows;
}

/** The model writes one file in each turn, with a workspace and without. */
export async function edit(arena) {
  const { files, short: turns, manyRounds } = arena.sizes;
  const store = await arena.store('perdure');
  const from = project(arena, files);
  const workers = [
    await arena.enter('perdure', store, {
      name: 'with',
      approval: [],
      workspace: { from },
      tools: { files: { write: true } },
    }),
    await arena.enter('perdure', store, {
      name: 'without',
      approval: [],
      tools: { files: { root: project(arena, files), write: true } },
    }),
  ];
  const samples = times(workers.length, () => []);
  for (let round = 0; round <= manyRounds; round++) {
    for (const [index, worker] of workers.entries()) {
      const job = newJob(turns, { writes: true });
      verify(job, await worker.call('run', job.task, job.book));
      // The model's clock leaves out the copying of the files, which is no part of a turn.
      const { turnAt } = await arena.model.call('seen', job.book);
      if (round > 0) samples[index].push((turnAt[turns] - turnAt[0]) / turns);
    }
  }
  for (const one of [...workers, store]) await one.stop();
  const measure = `A turn that writes one file of ${shown(files)}`;
  return [
    ratioRow(measure, 'ms', median(samples[0]), ['without a workspace', median(samples[1])], { atMost: 1.5 }),
  ];
}
