// What the built command copies of a folder that holds perdure's own files.
import { mkdirSync, readdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cli, folder, perdure, scripted, unique } from '../support/harness.js';

async function agentFile(file) {
  const model = { baseUrl: (await scripted(() => '42')).url, name: 'scripted' };
  return { name: unique('agent'), memory: false, model, tools: { files: true }, ...file };
}

async function copiedBy(id) {
  const { out } = await perdure.files(id, { out: folder() });
  return readdirSync(out, { recursive: true, encoding: 'utf8' }).sort();
}

test.for([false, true])(
  'a run that is resumed from another folder does not copy the .env that it began with (with -a: %s)',
  async (named) => {
    const cwd = folder({ 'a.txt': '', '.env': 'SETTING=private' });
    const file = join(folder({ 'agent.json': await agentFile({ workspace: { from: cwd } }) }), 'agent.json');
    const id = unique('run');
    expect(await cli(['run', 'Go.', '-a', file, '--id', id, '--detach'], { cwd })).toMatchObject({ code: 0 });
    const resumed = await cli(['resume', id, ...(named ? ['-a', file] : [])], { cwd: folder() });
    expect(resumed).toMatchObject({ code: 0 });
    expect(await copiedBy(id)).toEqual(['a.txt']);
  },
);

test('a copy has neither the file that .env links to, nor what earlier runs left in the folder', async () => {
  const cwd = folder({
    'agent.json': await agentFile({ workspace: { from: '.' }, record: './runs' }),
    'tasks.jsonl': { task: 'Go.' },
  });
  mkdirSync(join(cwd, 'config'));
  writeFileSync(join(cwd, 'config/keys'), 'SETTING=private');
  symlinkSync('config/keys', join(cwd, '.env'));
  const [first, second] = [unique('run'), unique('run')];
  for (const args of [
    ['run', 'A private task.', '-a', 'agent.json', '--id', first, '--tenant', 'acme'],
    ['export', first, '--out', 'exported'],
    ['batch', 'tasks.jsonl', '-a', 'agent.json', '--out', 'results.jsonl'],
  ])
    expect(await cli(args, { cwd })).toMatchObject({ code: 0 });
  renameSync(join(cwd, 'exported'), join(cwd, 'config/moved'));
  await cli(['run', 'Go.', '-a', 'agent.json', '--id', second, '--tenant', 'globex'], { cwd });
  expect(readdirSync(join(cwd, 'runs'))).toContain(first);
  expect(await copiedBy(second)).toEqual(['agent.json', 'config', 'tasks.jsonl']);
});
