import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { replaceRecord } from '../../src/record/folder.js';
import { folderName } from '../../src/record/names.js';
import { call, cli, folder, perdure, serve, unique } from '../support/harness.js';
import { filesIn, holding, namesIn, read } from './reading.js';

const SUM = call('evaluate_expression', { expression: '6*7' });

test('the record tells the settings, steps, drafts, operators and ending', async () => {
  const { run } = await serve([{ status: 500 }, SUM, 'About 40', { json: { failures: [] } }], {
    strategy: 'revise',
    approval: ['evaluate_expression'],
    model: { price: { input: 1, output: 2 } },
    checks: [
      { id: 'runs', command: 'exit 0' },
      { id: 'tone', rule: 'Be plain' },
    ],
  });
  const { id } = await run();
  const out = join(folder(), 'new', 'deep');

  expect(await perdure.export(id, { out })).toEqual({ id, out, status: 'waiting', steps: 2, warnings: [] });
  expect(read(out, 'meta.json')).toMatchObject({ status: 'waiting', endedAt: null, pending: [{ step: 2 }] });
  expect(read(out, 'output.json').answer).toBeNull();

  await perdure.approve(id);
  const ended = await perdure.result(id);
  writeFileSync(join(out, 'mine.txt'), 'Stays.');
  await perdure.export(id, { out });
  expect(Object.keys(filesIn(out))).toEqual([
    'actions.json',
    'calls/001_produce-turn-1-think.json',
    'calls/003_produce-turn-2-think.json',
    'calls/005_draft-1-check-rules.json',
    'checks/004_draft-1-check-runs.json',
    'drafts/001_draft-1-check-verdict.json',
    'meta.json',
    'mine.txt',
    'notes.json',
    'output.json',
    'output.md',
    'report.html',
    'tools/002_produce-turn-1-evaluate_expression.json',
  ]);
  expect(read(out, 'meta.json')).toMatchObject({
    format: 1,
    stopReason: 'answered',
    endedAt: ended.endedAt,
    usage: ended.usage,
    usageByRole: { main: { modelCalls: 2 } },
    usageByModel: { scripted: { modelCalls: 3 } },
    settings: { options: { maxIterations: 3 }, models: { main: { name: 'scripted' } } },
  });
  expect(read(out, namesIn(out, 'calls')[0])).toMatchObject({
    ...JSON.parse(JSON.stringify(await perdure.step(id, 1))),
    attempts: 2,
    usage: { usd: expect.toSatisfy((usd) => usd > 0) },
  });
  expect(read(out, namesIn(out, 'calls')[2]).asked.schema.required).toEqual(['failures']);
  expect(read(out, namesIn(out, 'tools')[0])).toMatchObject({ status: 'ok', result: '{"result":42}' });
  expect(read(out, namesIn(out, 'drafts')[0]).data).toEqual({ draft: 'About 40', pass: true, failures: [] });
  expect(read(out, 'actions.json')).toMatchObject([
    { action: 'approve', by: expect.stringContaining('@'), at: expect.stringMatching(/^\d{4}-.*Z$/) },
  ]);
  expect(filesIn(out)['output.md']).toBe('About 40\n');
});

test('an export takes only an empty folder, or its own', async () => {
  const { run } = await serve(['One', 'Two']);
  const [one, two] = [await run(), await run()];
  const { out } = await perdure.export(one.id, { out: folder() });
  const papers = folder({ 'meta.json': { format: 1, id: one.id }, 'calls/mine.txt': 'Mine.' });
  const before = [out, papers].map(filesIn);
  for (const [id, options, fault] of [
    [two.id, { out }, `holds the record of another run, ${one.id}`],
    [one.id, { out, redact: true }, 'holds the unredacted record'],
    [one.id, { out: papers }, 'is not empty'],
    [one.id, { out: join(papers, 'meta.json') }, 'cannot be written'],
    [one.id, { out: join(papers, 'meta.json', 'below') }, 'cannot be written'],
    [one.id, { out: '' }, 'out: is empty'],
    ['nobody', { out: join(papers, 'new') }, 'There is no run'],
  ]) {
    await expect(perdure.export(id, options)).rejects.toMatchObject({
      name: 'UsageError',
      message: expect.stringContaining(fault),
    });
  }
  expect([out, papers].map(filesIn)).toEqual(before);
  expect(existsSync(join(papers, 'new'))).toBe(false);

  const [target, link] = [folder(), join(folder(), 'link')];
  symlinkSync(target, link);
  mkdirSync(join(target, '.perdure-export-killed'));
  await perdure.export(two.id, { out: link });
  expect(readdirSync(target).sort()).toEqual(readdirSync(out).sort());
});

test('a failed export leaves the folder as it was', async () => {
  const stamp = { format: 1, id: 'a', firstRunId: 'b', redacted: false, missingSteps: 0, corpus: null };
  const earlier = folder({ 'meta.json': stamp, 'calls/001_think.json': {} });
  const [parent, before] = [folder(), filesIn(earlier)];
  for (const out of [earlier, join(parent, 'new', 'deep')]) {
    const write = async (staging) => {
      writeFileSync(join(staging, 'report.html'), 'Half');
      throw new Error('ENOSPC');
    };
    await expect(replaceRecord(out, stamp, write)).rejects.toThrow('ENOSPC');
  }
  expect(filesIn(earlier)).toEqual(before);
  expect(readdirSync(earlier).sort()).toEqual(['calls', 'meta.json']);
  expect(readdirSync(parent)).toEqual([]);
});

test('each id has a safe folder name of its own', () => {
  const ids = [
    '..',
    '.',
    '../up',
    'a/b',
    'a\\b',
    'a b',
    'a:b',
    'NUL',
    'con.txt',
    'end.',
    '夜',
    '朝',
    'é'.repeat(200),
  ];
  const names = ids.map(folderName);
  for (const name of names) expect(name).toMatch(/^[\w-]{0,60}_[0-9a-f]{12}$/);
  expect(new Set(names).size).toBe(ids.length);
  expect(folderName('Nightly-2.1')).toBe('Nightly-2.1');
});

test('hostile text reaches no file name and drives no terminal', async () => {
  const hostile = '../../\u001b[2J\u009b\u202e</script><img src=x>';
  const { run } = await serve([call(hostile + 'x'.repeat(300), { hostile }), hostile]);
  const { out } = await perdure.export((await run({ task: hostile })).id, { out: folder() });
  expect(read(out, 'output.json').answer).toBe(hostile);
  for (const [name, content] of Object.entries(filesIn(out))) {
    expect(name).toMatch(/^(\w+\/)?[\w-]{1,80}\.\w+$/);
    expect(Buffer.from(content, 'latin1').toString(), name).not.toMatch(/(?!\n)[\p{Cc}\u202e]/u);
  }
  expect(filesIn(out)['report.html']).not.toContain('<img');
});

test('a redacted record holds no text of a user, a model or a tool', async () => {
  const marker = unique('marker').replace('-', '');
  const digits = 4111111111111111;
  const tool = (name, run) => ({ name, description: marker, input: { type: 'object' }, effect: 'read', run });
  const args = { [marker]: marker, digits };
  const { run } = await serve(
    [
      { status: 500, body: { error: { message: marker } } },
      {
        text: `<think>${marker}</think>${marker}`,
        calls: ['look', 'fail', marker, 'pay'].map((name) => ({ name, arguments: args })),
      },
      call(`turn 1 / ${marker}`),
      call('pay', args),
      JSON.stringify(args),
      { json: { failures: [{ rule: 'tone', subject: marker, detail: marker }] } },
      { status: 401, body: { error: { message: marker } } },
    ],
    {
      strategy: 'revise',
      instructions: marker,
      memory: true,
      approval: ['pay'],
      record: folder(),
      corpus: { dir: folder({ 'manifest.json': [{ name: marker, files: [marker] }], [marker]: marker }) },
      checks: [
        { id: 'echo', command: 'cat; exit 1' },
        { id: 'tone', rule: marker },
      ],
    },
    {
      tools: [
        tool('look', () => args),
        tool('fail', () => Promise.reject(new Error(marker))),
        tool('pay', () => 1),
      ],
    },
  );
  const said = (role) => ({ role, content: `${role} ${marker}` });
  const { id, agent } = await run({
    messages: [said('user'), said('assistant'), said('user')],
    tenant: marker,
  });
  await perdure.steer(id, marker);
  const waiting = await perdure.export(id, { out: folder(), redact: true });
  await perdure.approve(id, { arguments: args });
  await perdure.wait(id);
  await perdure.deny(id, { reason: marker });
  expect(await perdure.wait(id)).toMatchObject({
    status: 'blocked',
    reason: expect.stringContaining(marker),
  });

  const plain = filesIn((await perdure.export(id, { out: folder() })).out);
  expect(Object.keys(plain).filter((name) => !holding(plain, marker).includes(name))).toEqual([
    'notes.json',
    'output.md',
  ]);
  const { out } = await perdure.export(id, { out: folder(), redact: true });
  for (const files of [filesIn(out), filesIn(waiting.out)])
    expect([...holding(files, marker), ...holding(files, String(digits))]).toEqual([]);
  expect(existsSync(join(out, 'corpus'))).toBe(false);

  const task = `user ${marker}`;
  const hidden = `[length ${task.length}, sha256 ${createHash('sha256').update(task).digest('hex')}]`;
  expect(read(out, 'meta.json')).toMatchObject({
    id,
    agent,
    task: hidden,
    redacted: true,
    status: 'blocked',
  });
  expect(read(out, namesIn(out, 'calls')[0]).messages.at(-1)).toEqual({ role: 'user', content: hidden });
  expect(read(out, namesIn(out, 'tools')[0])).toMatchObject({
    path: 'produce / turn 1 / look',
    tool: 'look',
  });
  await perdure.cancel(id);
  await perdure.result(id);
});

test('the command prints the folder, or one JSON value', async () => {
  const { run } = await serve([SUM, '42']);
  const { id } = await run();
  const cwd = folder();
  const [plain, redacted, bare] = await Promise.all([
    cli(['export', id, '--out', 'plain'], { cwd }),
    cli(['export', id, '--out', 'shared', '--redact', '--json'], { cwd }),
    cli(['export', id], { cwd }),
  ]);
  expect(plain).toMatchObject({ code: 0, stdout: `${join(cwd, 'plain')}\n` });
  expect(redacted.json()).toEqual({
    id,
    out: join(cwd, 'shared'),
    status: 'completed',
    steps: 3,
    warnings: [],
  });
  expect(read(cwd, 'shared/output.json').answer).toMatch(/^\[length 2, sha256 73475cb4/);
  expect(bare).toMatchObject({ code: 2, stderr: expect.stringContaining('--out') });
});
