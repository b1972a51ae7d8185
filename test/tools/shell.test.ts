import { chmodSync, existsSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { oneMeansNo } from '../../activities/tools/shell/command-line.js';
import { shellTools } from '../../activities/tools/shell/index.js';
import { RESULT_LIMIT } from '../../src/core/tools.js';
import { caller, folderWith } from './calling.js';
import { expectEnded, pidIn } from './processes.js';

function shell(config = {}, env = {}) {
  const script = '#!/bin/sh\ntouch ran';
  const workspace = folderWith({ notes: 'tide\n', ls: script, 'sub/ls': script });
  for (const name of ['ls', 'sub/ls']) chmodSync(join(workspace, name), 0o755);
  const call = caller(shellTools(config, { env: { PATH: process.env.PATH, ...env } }), workspace);
  const run = (command: string, more = {}, signal?: AbortSignal) =>
    call('run_command', { command, ...more }, signal);
  return { workspace, run };
}

async function failure(running: Promise<unknown>) {
  const { message } = await running.then(
    () => expect.unreachable(),
    (error: Error) => error,
  );
  expect(message.length).toBeLessThanOrEqual(RESULT_LIMIT);
  return JSON.parse(message);
}

test('a non-zero exit is an error, unless it only answers no', async () => {
  const { run } = shell();
  expect(await run('echo error >&2')).toEqual({ stdout: '', stderr: 'error\n', returncode: 0 });
  expect(await run('cat notes | grep moon')).toEqual({ stdout: '', stderr: '', returncode: 1 });
  expect(await failure(run('echo a; false'))).toEqual({ stdout: 'a\n', stderr: '', returncode: 1 });
  expect(await failure(run('cat gone | grep moon'))).toMatchObject({ returncode: 1 });
  expect(await failure(run('grep moon gone'))).toMatchObject({ returncode: 2 });
});

test('the last program decides what exit 1 means', () => {
  const no = [
    'cd a && LC_ALL=C /bin/grep "a|b" x 2>&1',
    'git -C a --no-pager grep x',
    '[ -f x ]',
    'diff a b;',
  ];
  expect(no.filter(oneMeansNo)).toEqual(no);
  expect(['npm test', 'git commit -m diff', 'grep a b && make', 'node "a; grep"'].filter(oneMeansNo)).toEqual(
    [],
  );
});

test('a command runs in bash, and in sh where there is none', async () => {
  expect((await shell().run('[[ a ]] && echo {css,js}')).stdout).toBe('css js\n');
  expect((await shell({}, { PATH: '/nowhere' }).run('echo $0')).stdout).toBe('/bin/sh\n');
});

test('no command waits in an editor', async () => {
  const { run } = shell();
  await run(
    'git init -q; git config user.name A; git config user.email a@example.com; git config core.editor "sleep 100;"',
  );
  await run('git add .; git commit -qm First; git commit -q --amend', { timeout: 20 });
  expect((await run('git log --format=%s')).stdout).toBe('First\n');
  expect(await failure(run('${VISUAL:-sleep 100;} notes', { timeout: 20 }))).toMatchObject({ returncode: 1 });
});

test('a progress bar is one line, on either stream', async () => {
  const bar = `for i in $(seq 1200); do printf '\\r\\033[K\\033[32m%s of 1200\\033[0m' $i; [ $i != 600 ] || printf '\\nlow disk\\n'; done`;
  const shown = '600 of 1200\nlow disk\n1200 of 1200';
  expect(await shell().run(`${bar}; ${bar} >&2`)).toEqual({ stdout: shown, stderr: shown, returncode: 0 });
});

test('only named variables reach the command', async () => {
  const { run } = shell({ env: ['WANTED'] }, { WANTED: 'yes', MODEL: 'sk-secret' });
  const { stdout } = await run('env');
  expect(stdout).toContain('WANTED=yes');
  expect(stdout).not.toContain('sk-secret');
});

test('cwd stays inside the workspace', async () => {
  const { workspace, run } = shell();
  symlinkSync(folderWith(), join(workspace, 'out'));
  expect((await run('pwd', { cwd: 'sub' })).stdout).toBe(`${workspace}/sub\n`);
  for (const cwd of ['..', 'out']) await expect(run('pwd', { cwd })).rejects.toThrow(/outside the workspace/);
  await expect(run('pwd', { cwd: 'notes' })).rejects.toThrow(/must be a folder/);
});

test('a time-out is capped, and is an error', async () => {
  expect(await failure(shell({ maxTimeout: '50ms' }).run('sleep 100', { timeout: 99 }))).toMatchObject({
    returncode: null,
    note: 'Timed out after 50ms; split the work.',
  });
});

test('a cancelled command keeps its output and leaves no process', async () => {
  const { workspace, run } = shell();
  const abort = new AbortController();
  const running = failure(run('echo so far; sleep 100 & echo $! > pid; wait', {}, abort.signal));
  const pid = await pidIn(join(workspace, 'pid'));
  abort.abort();
  expect(await running).toMatchObject({ stdout: 'so far\n', returncode: null });
  await expectEnded(pid);
});

test('output that JSON inflates still fits', async () => {
  const noise = 'head -c 999999 /dev/zero';
  const { stdout, note } = await failure(shell().run(`${noise}; echo end; ${noise} >&2; false`));
  expect(stdout.endsWith('end\n')).toBe(true);
  expect(note).toMatch(/left out/);
});

describe('an allow-list', () => {
  const allow = ['ls', 'printf', 'cat notes'];

  test.each([
    ...[';', '&&', '||', '|', '&', '\n'].map((separator) => `ls ${separator} touch ran`),
    'ls $(touch ran)',
    'ls `touch ran`',
    'ls "$(touch ran)"',
    'ls "`touch ran`"',
    'ls "\\\\$(touch ran)"',
    'ls "$\\\n(touch ran)"',
    "ls # '\ntouch ran #'",
    "ls \\'; touch ran \\'",
    'ls "${HOME}"',
    'ls > ran',
    'ls &> ran',
    'ls <(touch ran)',
    'ls () (touch ran)',
    "ls 'open",
    'PATH=. ls',
    './ls',
    'sub/ls',
    'lsblk',
    'l?',
    'cat ls',
  ])('refuses %j', async (command) => {
    const { workspace, run } = shell({ allow });
    await expect(run(command)).rejects.toThrow(/is not allowed here|must start with one of: ls, printf/);
    expect(existsSync(join(workspace, 'ran'))).toBe(false);
  });

  test.each([
    [`printf %s 'a; $(b) | \`c\` > d\n'`, 'a; $(b) | `c` > d\n'],
    ['printf %s "a|b; \\$(c) \\" (end$)"', 'a|b; $(c) " (end$)'],
    ['printf %s a\\;b#c', 'a;b#c'],
    ['ls not*', 'notes\n'],
    ['  cat  "notes"\n', 'tide\n'],
  ])('runs %j', async (command, stdout) => {
    expect(await shell({ allow }).run(command)).toMatchObject({ stdout });
  });

  test('no file in the workspace poses as an allowed program', async () => {
    const { run } = shell({ allow: ['ls', './ls'] }, { PATH: `.::${process.env.PATH}` });
    expect((await run('ls')).stdout).toBe('ls\nnotes\nsub\n');
    await expect(run('./ls', { cwd: 'sub' })).rejects.toThrow(/leave cwd out/);
  });

  test('that is empty allows nothing', async () => {
    await expect(shell({ allow: [] }).run('ls')).rejects.toThrow(/none is allowed/);
  });
});
