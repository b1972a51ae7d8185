// Tools that go by file times decide as they would have in a plain folder.
import { expect, test } from 'vitest';
import { folder, perdure } from '../support/harness.js';
import { before, coder, loseFolder, sh, shell, write } from './support.js';

/** As make does. The output's name sorts after the source's, so that it is restored later. */
const make = (out = 'out') =>
  sh(`if [ source -nt ${out} ] || [ ! -e ${out} ]; then cp source ${out}; printf built:; fi; cat ${out}`);
const results = ({ steps }) => steps.filter(({ kind }) => kind === 'tool').map(({ result }) => result);
const printing = (text) => expect.stringMatching(new RegExp(`(?<!built:)${text}`));

test('the first copy keeps a stale output stale, and a fresh one fresh', async () => {
  const from = folder({ source: 'new', 'z-stale': 'old', 'a-fresh': 'new' });
  shell(from, 'touch -d 2001-01-01 z-stale; touch -d 2002-01-01 source; touch -d 2003-01-01 a-fresh');
  const { run } = await coder([make('z-stale'), make('a-fresh'), 'Done'], from);
  expect(results(await run())).toEqual([printing('built:new'), printing('new')]);
});

test('a broken source is built again after the folder is lost, in a fork and when continued', async () => {
  const replies = [
    make('z'),
    write('source', 'broken'),
    make('z'),
    'Done',
    make('z'),
    'Done',
    make('z'),
    'Done',
  ];
  const lose = async () => loseFolder(await started);
  const { start, run } = await coder(before(2, lose, replies), { source: 'good' });
  const started = start();
  const { id } = await perdure.wait(await started);
  const fork = await perdure.wait(await perdure.fork(id, { at: 5 }));
  expect(results(await perdure.inspect(id))[2]).toEqual(printing('built:broken'));
  expect(results(await perdure.inspect(fork.id))[2]).toEqual(printing('built:broken'));
  expect(results(await run({ continue: id }))).toEqual([printing('broken')]);
});

test('a time alone changes no root hash and makes no diff', async () => {
  const { run } = await coder([sh('touch -d 2001-01-01 source'), 'Done'], { source: 'good' });
  const { id, workspace } = await run();
  expect([workspace.head, await perdure.diff(id)]).toEqual([workspace.base, '']);
});

test('after a reset, an excluded output of the episode before is stale, and so is one that was stale at the start', async () => {
  const from = folder({ source: 'first', 'z-stale': 'old' });
  shell(from, 'touch -d 2001-01-01 z-stale; touch -d 2002-01-01 source');
  const builds = [make('excluded'), make('z-stale')];
  const { run } = await coder(
    [write('source', 'second'), ...builds, 'One', 'Lesson', ...builds, 'Two'],
    from,
    {
      strategy: 'reflexion',
      options: { maxEpisodes: 2 },
      checks: [{ id: 'never', command: 'false' }],
      workspace: { exclude: ['excluded'] },
    },
  );
  expect(results(await run()).slice(3)).toEqual([printing('built:first'), printing('built:first')]);
});
