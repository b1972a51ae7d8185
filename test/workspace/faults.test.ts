import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli, folder, perdure, until } from '../support/harness.js';
import { project } from '../support/project.js';
import { objectsIn } from '../support/store.js';
import { coder, filesOf, loseFolder, sh, write } from './support.js';

const reasonOf = (id) =>
  until(async () => {
    const { status, reason } = await perdure.get(id);
    return status === 'blocked' && reason;
  });
async function resumed(id) {
  await perdure.resume(id);
  await until(async () => (await perdure.get(id)).status === 'completed');
  return perdure.inspect(id);
}
/** Does something just before the reply of one turn. */
const before = (turn, act, replies) => async (_request, index) => {
  if (index === turn) await act();
  return replies[index];
};

test.for(['missing', 'damaged'])('a %s object blocks the run until it is back', async (fault) => {
  const objects = new Map();
  const spoil = async () => {
    await loseFolder(await started);
    for (const path of objectsIn(store)) objects.set(path, readFileSync(path));
    for (const [path, bytes] of objects)
      if (fault === 'missing') rmSync(path);
      else writeFileSync(path, bytes.subarray(1));
  };
  const replies = [write('b', 'new'), sh('cat a b'), 'Done'];
  const { start, store } = await coder(before(1, spoil, replies), { a: 'old' });
  const started = start();
  const id = await started;
  expect(await reasonOf(id)).toContain(`is missing from the store ${store}, or damaged`);
  for (const [path, bytes] of objects) writeFileSync(path, bytes);
  expect((await resumed(id)).steps[3]).toMatchObject({
    status: 'ok',
    result: expect.stringContaining('oldnew'),
  });
});

test('a store that is down blocks the run after its command, which does not run again', async () => {
  const outside = join(folder(), 'count');
  const takeDown = () => {
    renameSync(store, `${store}-away`);
    writeFileSync(store, '');
  };
  const { start, store } = await coder(before(0, takeDown, [sh(`echo x | tee -a made ${outside}`), 'Done']));
  const id = await start();
  expect(await reasonOf(id)).toContain(`cannot be saved. The store ${store} cannot be written`);
  rmSync(store);
  renameSync(`${store}-away`, store);
  expect((await resumed(id)).steps[1].status).toBe('ok');
  expect([await filesOf(id), readFileSync(outside, 'utf8')]).toEqual([{ made: 'x\n' }, 'x\n']);
});

test('past maxSize the run names the large paths, and goes on with a worker that excludes them', async () => {
  const make = sh('mkdir -p out/deep; head -c 300000 /dev/zero > out/deep/big.bin; echo x >> small');
  const { start, agent, worker, startWorker } = await coder(
    [make, 'Done'],
    {},
    { workspace: { maxSize: '100KB' } },
  );
  const id = await start();
  expect(await reasonOf(id)).toMatch(
    /maxSize is 100 KB. The largest paths are out\/deep\/big.bin \(293 KB\)/,
  );
  await worker.stop();
  agent.durable.exclude.push('out');
  await startWorker();
  await resumed(id);
  expect(await filesOf(id)).toEqual({ small: 'x\n' });
});

test('a setup that fails blocks the run with its output', async () => {
  const mended = join(folder(), 'mended');
  const { start } = await coder(['Done'], {}, { workspace: { setup: `cat ${mended}` } });
  const id = await start();
  expect(await reasonOf(id)).toMatch(/workspace.setup failed.*Exit code 1.*No such file/);
  writeFileSync(mended, '');
  expect((await resumed(id)).answer).toBe('Done');
});

test.for([
  { cause: /holds your whole home folder/, isHome: true },
  { cause: /holds the store/, store: 'kept' },
])('check refuses a workspace that $cause', async ({ cause, isHome, store }) => {
  const model = { baseUrl: 'http://127.0.0.1:9/v1', name: 'none' };
  const cwd = folder({ 'agent.json': { name: 'coder', model, workspace: { from: '.' }, store } });
  const { code, stdout, stderr } = await cli(['check', '-a', 'agent.json'], {
    cwd,
    env: isHome ? { HOME: cwd } : {},
  });
  expect([code > 0, stdout + stderr]).toEqual([true, expect.stringMatching(cause)]);
});

test('a file and a folder that a command makes unreadable are saved all the same', async () => {
  const { id, cwd } = await project([sh('mkdir d; echo one > d/f; echo two > g; chmod 0 d/f d g'), 'Done'], {
    tools: { shell: true },
    approval: [],
    workspace: true,
  });
  // Without these two rights, root obeys a file's mode as anyone does.
  const wrapper = process.getuid() === 0 ? ['setpriv', '--bounding-set=-dac_override,-dac_read_search'] : [];
  const ran = await cli(['run', 'Do the task.', '-a', 'agent.json', '--id', id], { cwd, wrapper });
  expect(ran).toMatchObject({ code: 0, stdout: 'Done\n' });
  expect(await filesOf(id)).toEqual({ 'd/f': 'one\n', g: 'two\n' });
});
