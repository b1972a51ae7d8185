import { randomBytes } from 'node:crypto';
import { existsSync, linkSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { call, folder, serve } from '../support/harness.js';
import { sh, write } from '../workspace/support.js';

const newKey = () => `k9${randomBytes(16).toString('hex')}`;
const read = (path, more = {}) => call('read_file', { path, ...more });
const TOOLS = { files: { write: true }, shell: { background: true } };

/** Makes these calls in `cwd`. Gives their steps, and all that the run recorded or the model was sent. */
async function calling(calls, cwd, file = {}, options = {}) {
  const { run, model } = await serve([...calls, 'Done.'], { tools: TOOLS, ...file }, { cwd, ...options });
  const inspected = await run();
  const steps = inspected.steps.filter(({ kind }) => kind === 'tool');
  return { steps, all: JSON.stringify([inspected, model.requests]) };
}

test("file tools refuse perdure's own files by any path, and no search or list shows them", async () => {
  const cwd = folder({
    'keys.txt': 'API_KEY=private',
    'notes.txt': 'API_KEY is set',
    'runs/a/task': 'private',
  });
  symlinkSync('keys.txt', join(cwd, '.env'));
  symlinkSync('runs/a/task', join(cwd, 'link'));
  linkSync(join(cwd, 'keys.txt'), join(cwd, 'twin.png'));
  const refused = [
    ...['.env', 'keys.txt', 'twin.png', 'link', 'runs/a/task'].map((path) => read(path)),
    call('search_in_files', { pattern: '.', path: 'runs/a' }),
    call('list_directory', { path: 'runs' }),
    call('edit_file', { path: '.env', old: 'API_KEY', new: 'X' }),
    write('.env', ''),
    write('runs/new/file', ''),
  ];
  const open = [
    call('search_in_files', { pattern: '.' }),
    call('find_files', { glob: '*' }),
    call('list_directory'),
  ];
  const { steps, all } = await calling([...open, ...refused], cwd, { record: 'runs' });
  expect(steps.slice(0, 3).map(({ result }) => JSON.parse(result))).toMatchObject([
    { matches: [{ file: 'notes.txt' }], total: 1 },
    { files: ['notes.txt'] },
    { entries: ['link', 'notes.txt'] },
  ]);
  expect(steps.slice(3).map(({ result }) => result)).toEqual(
    refused.map(() => expect.stringContaining('closed to tools')),
  );
  expect(all).not.toContain('private');
  expect(readFileSync(join(cwd, '.env'), 'utf8')).toBe('API_KEY=private');
});

test('no file tool makes the .env that the next run would load', async () => {
  const cwd = folder();
  const { steps } = await calling([write('.env', 'OPENAI_BASE_URL=x'), write('app/.env', 'A=b')], cwd);
  expect(steps.map(({ status }) => status)).toEqual(['error', 'ok']);
  expect(existsSync(join(cwd, '.env'))).toBe(false);
});

test("the agent's own module can be read, but not changed", async () => {
  const cwd = folder({ 'tools.mjs': 'export default []' });
  const calls = [
    read('tools.mjs'),
    write('tools.mjs', ''),
    call('edit_file', { path: 'tools.mjs', old: '[]', new: '1' }),
  ];
  const { steps } = await calling(calls, cwd, { tools: { ...TOOLS, modules: ['tools.mjs'] } });
  expect(steps.map(({ status }) => status)).toEqual(['ok', 'error', 'error']);
  expect(readFileSync(join(cwd, 'tools.mjs'), 'utf8')).toBe('export default []');
});

test("a skill's reader refuses the .env in the skill's folder", async () => {
  const cwd = folder({ 'SKILL.md': '---\nname: help\ndescription: Helps.\n---\nHelp.', '.env': 'A=private' });
  const calls = [call('help', { task: 'Go.' }), call('read_skill_file', { path: '.env' }), 'Helped.'];
  const { all } = await calling(calls, cwd, { skills: ['SKILL.md'] });
  expect(all).toContain('closed to tools');
  expect(all).not.toContain('private');
});

test('no part of a key is in a result, a saved output, an error or a check, wherever they are cut', async () => {
  const key = newKey();
  const cwd = folder({
    '.env': `SERVICE_KEY=${key}`,
    'keys.txt': `${key} `.repeat(5000),
    'check.mjs': `export default () => ({ failures: [{ rule: 'a', detail: '${key} '.repeat(999) }] })`,
  });
  const many = `${key} `.repeat(5000);
  const tools = Object.entries({
    text: () => many,
    json: () => ({ [key]: [many, encodeURIComponent(`/${key}`)] }),
    throws: () => Promise.reject(new Error(many)),
  }).map(([name, run]) => ({ name, description: name, effect: 'read', run }));
  const calls = [
    ...tools.map(({ name }) => call(name)),
    read('keys.txt', { column: 9 }),
    call('search_in_files', { pattern: 'k9|SERVICE' }),
    sh('cat keys.txt; cat keys.txt >&2; grep --color=always k9 .env'),
    call('run_command', { command: 'cat keys.txt', background: true }),
  ];
  const checks = [
    { id: 'module', module: 'check.mjs', severity: 'warn' },
    { id: 'command', command: 'cat keys.txt; false', severity: 'warn' },
  ];
  const { steps, all } = await calling(calls, cwd, { checks }, { tools });
  for (const { result } of steps) expect(result).toContain('[secret:SERVICE_KEY');
  expect(all.match(/"detail":"\[secret:SERVICE_KEY/g).length).toBeGreaterThanOrEqual(2);
  for (let at = 0; at + 8 <= key.length; at++) expect(all).not.toContain(key.slice(at, at + 8));
});

test('a file that is read with marks and written back keeps its secrets, and common values stay', async () => {
  const key = `${newKey()}/+`;
  const settings = (port) =>
    `key = "${key}"\nurl = "?k=${encodeURIComponent(key)}"\ndb = postgres\nport = ${port}\n`;
  const cwd = folder({
    '.env': `KEPT_KEY=${key}\nDB_PASSWORD=postgres\nX_KEY=port`,
    'a.toml': settings(1),
    'b.toml': settings(1),
  });
  const shown = 'key = "[secret:KEPT_KEY]"\nurl = "?k=[secret:KEPT_KEY]"\ndb = postgres\nport = 1\n';
  const calls = [
    read('a.toml'),
    write('a.toml', shown.replace('= 1', '= 2')),
    call('edit_file', { path: 'b.toml', old: shown.slice(7), new: shown.slice(7).replace('= 1', '= 3') }),
    write('c.toml', shown),
    call('search_in_files', { pattern: key.slice(0, 6) }),
  ];
  const { steps, all } = await calling(calls, cwd);
  const results = steps.map(({ result }) => JSON.parse(result));
  expect(results[0].content).toBe(shown);
  expect(['a', 'b', 'c'].map((name) => readFileSync(join(cwd, `${name}.toml`), 'utf8'))).toEqual([
    settings(2),
    settings(3),
    shown,
  ]);
  expect(results[3].note).toContain('was written as it stands');
  expect(results[4].total).toBe(0);
  expect(all).not.toContain(key.slice(0, 12));
});

test('an edit leaves the spelling of other secrets alone, and says where it wrote a mark', async () => {
  const key = `${newKey()}@`;
  const url = `url = "db://app:${encodeURIComponent(key)}@host"\n`;
  const cwd = folder({ '.env': `SPELT_KEY=${key}`, 'a.toml': `key = "${key}"\n${url}`, 'b.toml': 'key = 1' });
  const calls = [
    call('edit_file', { path: 'a.toml', old: 'key = "[secret:SPELT_KEY]"\n', new: '' }),
    call('edit_file', { path: 'b.toml', old: '1', new: '"[secret:SPELT_KEY]"' }),
  ];
  const { steps } = await calling(calls, cwd);
  expect.soft(readFileSync(join(cwd, 'a.toml'), 'utf8')).toBe(url);
  expect(steps.map(({ result }) => result.includes('was written as it stands'))).toEqual([false, true]);
});

test('no part of an escaped key is read, wherever it lies in a file', async () => {
  const tail = newKey();
  const cwd = folder({ '.env': `SPLIT_KEY=a/b${tail}`, 'a.txt': `${' '.repeat(4090)}a%2Fb${tail}` });
  const { all } = await calling(
    [call('search_in_files', { pattern: 'k9' }), read('a.txt', { column: 4093 })],
    cwd,
  );
  expect(all).not.toContain(tail);
});

test('secrets are known by their names and inside addresses, and settings beside them stay', async () => {
  const secrets = [newKey(), newKey(), newKey()];
  const settings =
    'COOKIE_DOMAIN=app.example.com\nTOKEN_ENDPOINT=https://login.example.com\nISSUE_KEY=PROJ-1234\n';
  const cwd = folder({
    '.env': `${settings}MYSQL_PWD=${secrets[0]}\nDB=Server=db;Password=${secrets[1]};Port=1\nFEED=https://a.example/?api_key=${secrets[2]}`,
  });
  const { all } = await calling([sh('cat .env')], cwd);
  for (const line of settings.trim().split('\n')) expect.soft(all).toContain(line);
  for (const secret of secrets) expect.soft(all).not.toContain(secret);
});

test('a long secret is removed, and tools go on working', async () => {
  const keys = Array.from({ length: 1500 }, (_, n) => ({ [n]: newKey().slice(0, 10) }));
  const cwd = folder({ '.env': `SIGNING_KEYS='${JSON.stringify({ keys })}'` });
  const { steps, all } = await calling([sh('cat .env')], cwd);
  expect(steps[0].result).toContain('[secret:SIGNING_KEYS]');
  for (const n of [0, 1499]) expect(all).not.toContain(keys[n][n]);
});

test('a capable model is told what a mark is, and only where it meets one', async () => {
  const key = newKey();
  const cwd = folder({ '.env': `TOLD_KEY=${key}`, 'a.toml': `key = "${key}"`, 'b.toml': 'port = 1' });
  const told = async (path) =>
    (await calling([sh(`cat ${path}`)], cwd, { model: { small: false } })).all.includes('Each secret mark');
  expect([await told('a.toml'), await told('b.toml')]).toEqual([true, false]);
});
