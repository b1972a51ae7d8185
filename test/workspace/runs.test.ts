import { existsSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { call, env, folder, perdure, until } from '../support/harness.js';
import { byTurn, coder, contents, filesOf, sh, write } from './support.js';

const FILES = { 'a.txt': 'one\n', 'src/b.txt': 'two\n' };

test('ten runs on one folder see nothing of each other, and leave it untouched', async () => {
  const { run, from } = await coder(
    byTurn((task) => [write(`${task}.txt`, task), sh(`echo ${task} >> a.txt; ls`), 'Done']),
    FILES,
  );
  const before = contents(from, { modes: true });
  const names = Array.from({ length: 10 }, (_, n) => `job${n}`);
  const runs = await Promise.all(names.map((task) => run({ task })));
  for (const [n, { id, steps }] of runs.entries()) {
    const name = names[n];
    expect(await filesOf(id)).toEqual({ ...FILES, 'a.txt': `one\n${name}\n`, [`${name}.txt`]: name });
    expect(steps[3].result.match(/job\d/g)).toEqual([name]);
    expect(steps[3].files.changes).toEqual([{ path: 'a.txt', change: 'changed' }]);
  }
  expect(new Set(runs.map(({ workspace }) => workspace.base)).size).toBe(1);
  expect(contents(from, { modes: true })).toEqual(before);
  const key = runs[0].steps[1].idempotencyKey.replace(/-\d+$/, '');
  await until(() => !readdirSync(join(env.PERDURE_HOME, 'workspaces')).includes(key));
});

test.for([undefined, 30])(
  'a fork starts from the files before its step (rollover at %s)',
  async (rollOverAt) => {
    const turns = [write('a.txt', 'first'), write('a.txt', 'second'), write('c.txt', 'third'), 'Done'];
    const { run } = await coder([...turns, sh('cat a.txt; ls'), 'Forked'], FILES, {}, { rollOverAt });
    const { id } = await run();
    const fork = await perdure.inspect((await perdure.wait(await perdure.fork(id, { at: 3 }))).id);
    expect(fork.steps[3].result).toMatch(/firsta.txt.{1,2}src/s);
    expect(await filesOf(fork.id)).toEqual({ ...FILES, 'a.txt': 'first' });
    expect(await filesOf(fork.id, 1)).toEqual(FILES);
    expect(await filesOf(id, 4)).toEqual({ ...FILES, 'a.txt': 'second' });
    expect(await filesOf(id)).toEqual({ ...FILES, 'a.txt': 'second', 'c.txt': 'third' });
  },
);

test('a run that continues another has its files, and given files are laid over them', async () => {
  const { run, model } = await coder(
    [write('c.txt', 'new'), 'Done', sh('cat c.txt data.csv'), 'Read'],
    FILES,
  );
  const first = await run();
  const files = [join(folder({ 'data.csv': 'x,y' }), 'data.csv')];
  const second = await run({ continue: first.id, files });
  expect(second.steps[1].result).toContain('newx,y');
  expect(model.requests[2].messages[0].content).toMatch(/came with the task.*data.csv/);
  expect(second.workspace.base).toBe(first.workspace.base);
});

test("what is excluded is neither copied nor kept, setup makes it, and the worker's keys stay behind", async () => {
  const from = folder({ ...FILES, 'node_modules/old.js': '', '.env': 'KEY=1', '.gitignore': 'out' });
  const { run } = await coder(
    [sh('ls -A node_modules; mkdir out; echo result > out/r'), 'Done'],
    from,
    { workspace: { setup: 'mkdir node_modules && touch node_modules/fresh.js' } },
    { cwd: from },
  );
  const { id, steps } = await run();
  expect(steps[1].result).toContain('fresh.js');
  expect(steps[1].result).not.toContain('old.js');
  expect(await filesOf(id)).toEqual({ ...FILES, '.gitignore': 'out', 'out/r': 'result\n' });
});

test("the worker's keys stay behind where a link gives their folder a second name", async () => {
  const real = folder({ ...FILES, '.env': 'KEY=1' });
  const link = join(folder(), 'project');
  symlinkSync(real, link);
  for (const [from, cwd] of [
    [link, real],
    [real, link],
  ]) {
    const { run } = await coder(['Done'], from, {}, { cwd });
    expect(await filesOf((await run()).id)).toEqual(FILES);
  }
});

test('the file tools do not follow a link out of the workspace', async () => {
  const outside = folder({ 'secret.txt': 'the secret' });
  const { run } = await coder([
    sh(`ln -s ${outside} out; ln -s ${outside}/secret.txt s`),
    call('read_file', { path: 's' }),
    call('read_file', { path: 'out/secret.txt' }),
    write('out/new.txt', 'x'),
    write('s', 'x'),
    'Done',
  ]);
  const tools = (await run()).steps.filter(({ kind }) => kind === 'tool');
  expect(tools.map(({ status }) => status)).toEqual(['ok', 'error', 'error', 'error', 'error']);
  expect(contents(outside)).toEqual({ 'secret.txt': 'the secret' });
});

test('a write through a link inside the workspace is in the snapshot', async () => {
  const { run } = await coder(
    [sh('ln -s src there'), write('there/new.txt', 'x'), write('./deep/../d/e/f.txt', 'y'), 'Done'],
    FILES,
  );
  expect(await filesOf((await run()).id)).toEqual({
    ...FILES,
    there: '-> src',
    'src/new.txt': 'x',
    'd/e/f.txt': 'y',
  });
});

test('a module tool and a check work in the folder of the run', async () => {
  const stamp = {
    name: 'stamp',
    description: 'Stamps the folder.',
    input: { type: 'object' },
    run: (_args, { workspace }) => writeFileSync(join(workspace, 'stamp'), 'ok'),
  };
  const checks = [{ id: 'stamped', command: 'cp stamp checked' }];
  const { run, from } = await coder([call('stamp'), 'Done'], {}, { checks }, { tools: [stamp] });
  const ended = await run();
  expect(ended.stopReason).toBe('answered');
  expect(await filesOf(ended.id)).toEqual({ stamp: 'ok', checked: 'ok' });
  expect(existsSync(join(from, 'stamp'))).toBe(false);
});

test.for([true, false])('reflexion with reset: %s ends with the files of its best episode', async (reset) => {
  const episode = (command) => [sh(command), `Did ${command}`];
  const fewer =
    'export default (_, { workspace }) => ({ failures: readdirSync(workspace).filter((name) => name.startsWith("bad")).map((subject) => ({ rule: "bad", subject, detail: "" })) })';
  const module = join(
    folder({ 'check.mjs': `import { readdirSync } from 'node:fs'; ${fewer}` }),
    'check.mjs',
  );
  const { run, model } = await coder(
    [...episode('touch bad1'), 'Lesson', ...episode('touch bad2 bad3; ls')],
    {},
    { strategy: 'reflexion', options: { maxEpisodes: 2, reset }, checks: [{ id: 'fewer', module }] },
  );
  const ended = await run();
  expect(ended.steps.findLast(({ kind }) => kind === 'tool').result.includes('bad1')).toBe(!reset);
  expect(/Nothing was undone/.test(JSON.stringify(model.requests[3].messages))).toBe(!reset);
  expect(ended.answer).toBe('Did touch bad1');
  expect(await filesOf(ended.id)).toEqual({ bad1: '' });
});
