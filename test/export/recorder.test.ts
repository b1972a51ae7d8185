import { createHash } from 'node:crypto';
import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { corpusOf, openCorpus } from '../../src/record/corpus.js';
import { call, cli, folder, perdure, scripted, serve, unique } from '../support/harness.js';
import { filesIn, namesIn, read } from './reading.js';

const SUM = call('evaluate_expression', { expression: '6*7' });
const MANIFEST = [
  { name: 'tides', words: 3, source: 'the harbour' },
  { name: 'winds', files: ['winds.md'], words: 2 },
  { name: 'lights', files: ['lights.md'] },
];
const FILES = {
  'tides.txt': 'High at four',
  'tides.jsonl': '{}',
  'winds.md': 'West, fresh',
  'lights.md': 'Red',
};
const corpusDir = (manifest = MANIFEST) => folder({ ...FILES, 'manifest.json': manifest });

test('the worker writes what a later export does, with the corpus as it was at the start', async () => {
  const [record, dir] = [folder(), corpusDir(`\ufeff${JSON.stringify(MANIFEST)}\r\n`)];
  const { run } = await serve(
    (request) => {
      writeFileSync(join(dir, 'tides.txt'), 'Changed');
      return request.messages.length > 2 ? '42' : SUM;
    },
    { record, corpus: { dir, names: ['tides', 'winds'] } },
    { rollOverAt: 1 },
  );
  const { id } = await run();
  const kept = join(record, id);
  expect(read(kept, 'output.json')).toMatchObject({ status: 'completed', answer: '42' });
  expect(filesIn(join(kept, 'corpus'))).toEqual({
    'manifest.json': `${JSON.stringify(MANIFEST.slice(0, 2), undefined, 2)}\n`,
    'tides.jsonl': '{}',
    'tides.txt': 'High at four',
    'winds.md': 'West, fresh',
  });
  const { corpus } = read(kept, 'meta.json');
  expect(corpus).toMatchObject({ names: ['tides', 'winds'], words: 5 });
  const sha256 = createHash('sha256').update('High at four').digest('hex');
  expect(corpus.files[0]).toEqual({ name: 'tides.txt', bytes: 12, sha256 });

  const timeless = (out) => ({
    ...filesIn(out),
    'report.html': undefined,
    'meta.json': { ...read(out, 'meta.json'), exportedAt: 0, endedAt: 0, seconds: 0 },
  });
  expect(timeless((await perdure.export(id, { out: folder() })).out)).toEqual(timeless(kept));

  const fork = await perdure.fork(id, { at: 3 });
  await perdure.wait(fork);
  expect(read(join(record, fork), 'meta.json')).toMatchObject({ status: 'completed', steps: 3, corpus });

  rmSync(kept, { recursive: true });
  expect((await perdure.export(id, { out: folder() })).warnings).toEqual([
    expect.stringContaining('The corpus is left out'),
  ]);
  await perdure.export(fork, { out: join(record, fork) });
  expect(read(join(record, fork), 'meta.json').corpus).toEqual(corpus);
});

test('a cancelled run is recorded, inside the folder whatever its id', async () => {
  const record = join(folder(), 'runs');
  const { run } = await serve([SUM], {
    record,
    corpus: { dir: corpusDir() },
    approval: ['evaluate_expression'],
  });
  const { id } = await run({ id: `../${unique('up')}` });
  await perdure.cancel(id);
  await perdure.result(id);
  expect(readdirSync(join(record, '..'))).toEqual(['runs']);
  const kept = join(record, readdirSync(record)[0]);
  expect(read(kept, 'meta.json')).toMatchObject({ id, status: 'cancelled', corpus: { words: null } });
  expect(read(kept, namesIn(kept, 'tools')[0]).status).toBe('cancelled');
  expect(read(kept, 'actions.json')).toMatchObject([{ action: 'cancel' }]);
});

test('a failed run is recorded with its reason', async () => {
  const record = folder();
  const { agent } = await serve([], { record });
  const id = unique('run');
  // Started as another SDK would, since the client refuses bad options itself.
  await perdure.temporal.workflow.start('toolLoop', {
    workflowId: id,
    taskQueue: `perdure-${agent.name}`,
    args: [{ task: 'Go.', options: { maxIterations: 0 } }],
  });
  const { reason } = await perdure.result(id);
  expect(reason).toContain('maxIterations');
  expect(read(join(record, id), 'output.json')).toMatchObject({ status: 'failed', reason });
});

test('a bad corpus, or a folder that is taken, fails the run before any call or write', async () => {
  const taken = unique('taken');
  const [record, dir] = [folder({ [`${taken}/mine.txt`]: 'Mine.' }), corpusDir()];
  const { run } = await serve([], { record, corpus: { dir } });
  expect(await run({ id: taken })).toMatchObject({
    status: 'failed',
    reason: expect.stringContaining('is not empty'),
  });
  rmSync(join(dir, 'lights.md'));
  expect(await run()).toMatchObject({ status: 'failed', reason: expect.stringContaining('"lights.md"') });
  expect(readdirSync(record, { recursive: true })).toEqual([taken, join(taken, 'mine.txt')]);
});

test.for([
  ['an unknown name', MANIFEST, ['tide'], 'has "tide", which'],
  ['a missing default file', [{ name: 'winds' }], undefined, '"winds.txt", which is no readable file'],
  ['a path', [{ name: 'a', files: ['../tides.txt'] }], undefined, 'use a plain name'],
  ['a path as a name', [{ name: '..\\a' }], undefined, 'use a plain name'],
  ['the parent folder', [{ name: 'a', files: ['..'] }], undefined, 'use a plain name'],
  ['a name used twice', [MANIFEST[0], MANIFEST[0]], undefined, 'lists "tides" twice'],
  ['words that are no number', [{ name: 'tides', words: 'many' }], undefined, '0.words'],
  ['an object for a list', { tides: {} }, undefined, 'must be a list of entries'],
  ['broken JSON', '[{', undefined, 'manifest.json cannot be read'],
])('a corpus is refused for %s', async ([, manifest, names, fault]) => {
  await expect(openCorpus(corpusDir(manifest), names)).rejects.toMatchObject({
    name: 'UsageError',
    message: expect.stringContaining(fault),
  });
});

test('a corpus needs a record', async () => {
  await expect(corpusOf({ corpus: { dir: corpusDir() } })).rejects.toThrow('add record');
});

test('run and check report a bad corpus up front', async () => {
  const { url } = await scripted(() => 'ok');
  const agent = { model: { baseUrl: url }, record: 'runs', corpus: { dir: corpusDir(), names: ['fog'] } };
  const [cwd, id] = [folder({ 'agent.json': agent }), unique('run')];
  const [ran, checked] = await Promise.all([
    cli(['run', 'Go.', '-a', 'agent.json', '--id', id], { cwd }),
    cli(['check', '-a', 'agent.json', '--json'], { cwd }),
  ]);
  expect(ran).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^perdure: corpus.names has "fog".*\n$/),
  });
  expect(checked.json().errors).toEqual([expect.stringContaining('it lists tides, winds, lights')]);
  expect(existsSync(join(cwd, 'runs'))).toBe(false);
  await expect(perdure.get(id)).rejects.toThrow('There is no run');
});
