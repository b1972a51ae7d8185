// Commands and jobs in a run's own folder. Killed workers and lost machines are in test/slow/commands.test.ts.
import { existsSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { call, folder, lastOf, perdure, until } from '../support/harness.js';
import { SANDBOX_WORKS } from '../support/sandbox.js';
import { expectEnded, pidIn } from '../tools/processes.js';
import { before, coder, filesOf, loseFolder, sh, workingFolder, write } from '../workspace/support.js';

const tools = { files: { write: true }, shell: { background: true } };
const job = (command) => call('run_command', { command, background: true });
const awaiting = (path) => `until [ -e ${path} ]; do sleep 0.02; done`;
const results = (model) => model.requests.slice(1).map(lastOf);

test.runIf(SANDBOX_WORKS)(
  'setup, commands and checks are all sandboxed, and only setup has the network',
  async () => {
    const outside = folder({ secret: '' });
    const look = (name) => `echo $(pwd) $(ls ${outside} 2>/dev/null) $(readlink /proc/self/ns/net) > ${name}`;
    const { run, model } = await coder(
      [
        sh(`${look('command')}; cat ~/installed`),
        call('read_file', { path: '/workspace/sub/a' }),
        call('run_command', { command: 'pwd', cwd: '/workspace/sub' }),
        'Done',
      ],
      { 'sub/a': 'text' },
      {
        workspace: { sandbox: true, setup: `${look('setup')}; echo kept > ~/installed` },
        checks: [{ id: 'look', command: look('check') }],
      },
    );
    const { id, steps } = await run();
    expect(results(model)).toEqual(['kept', '1\ttext', '/workspace/sub']);
    expect(model.requests[0].messages[0].content).toMatch(/in a sandbox.*no network/);
    expect(steps[1].effect).toBe('idempotent');
    const files = await filesOf(id);
    const ours = readlinkSync('/proc/self/ns/net');
    expect(files.setup).toBe(`/workspace ${ours}\n`);
    for (const seen of [files.command, files.check]) {
      expect(seen).toMatch(/^\/workspace net:\[\d+\]\n$/);
      expect(seen).not.toContain(ours);
    }
  },
);

test('what a job writes between steps joins the next snapshot, also after it has ended and its worker has changed', async () => {
  const gates = folder();
  const replies = [
    job(`echo $$ > ${gates}/pid; ${awaiting(`${gates}/go`)}; echo built > out`),
    write('a', 'x'),
    'Done',
  ];
  const served = await coder(
    async (_request, index) => {
      if (index === 1) await perdure.pause(await started);
      return replies[index];
    },
    {},
    { tools },
  );
  const started = served.start();
  const id = await started;
  await perdure.wait(id);
  writeFileSync(join(gates, 'go'), '');
  await expectEnded(await pidIn(join(gates, 'pid')));
  await served.worker.stop();
  await served.startWorker();
  await perdure.resume(id);
  await until(async () => (await perdure.get(id)).status === 'completed');
  expect([await filesOf(id, 2), await filesOf(id)]).toEqual([{}, { a: 'x', out: 'built\n' }]);
});

test("reflexion's reset ends the jobs of the episode before", async () => {
  const { run, model } = await coder(
    [
      job('while :; do touch litter; sleep 0.01; done'),
      'First',
      'Lesson',
      call('read_job', { job: 2 }),
      sh('ls; touch good'),
      'Second',
    ],
    { a: '' },
    {
      tools,
      strategy: 'reflexion',
      options: { reset: true },
      checks: [{ id: 'good', command: 'test -e good' }],
    },
  );
  const { id } = await run();
  expect(results(model).slice(-2)).toEqual([expect.stringContaining('Job 2 is gone'), 'a']);
  expect(await filesOf(id)).toEqual({ a: '', good: '' });
});

test('a run whose host is lost moves on, and repeats no command that may have reached outside', async () => {
  const starts = join(folder(), 'starts');
  const { start, agent, model, worker, startWorker } = await coder(
    [write('a', 'x'), sh(`touch half; echo >> ${starts}; sleep 5`), sh('ls'), 'Done'],
    {},
    { takeoverAfter: '2s' },
    { rollOverAt: 30 },
  );
  const id = await start();
  await until(() => existsSync(starts));
  await worker.stop();
  agent.env = { ...agent.env, PERDURE_HOME: folder() };
  await startWorker();
  await until(async () => (await perdure.get(id)).status === 'completed');
  expect(results(model).slice(1)).toEqual([expect.stringContaining('the files were put back'), 'a']);
  expect(readFileSync(starts, 'utf8')).toBe('\n');
});

test.each([
  ['cancelled', (id) => perdure.cancel(id)],
  ['terminated', (id) => perdure.temporal.workflow.getHandle(id).terminate()],
])('a run that is %s in mid-command leaves no command and no folder', async (_how, end) => {
  const pid = join(folder(), 'pid');
  const { start } = await coder([sh(`echo $$ > ${pid}; exec sleep 80`)], {}, { takeoverAfter: '2s' });
  const id = await start();
  const command = await pidIn(pid);
  const dir = await workingFolder(id);
  expect(existsSync(dir)).toBe(true);
  await end(id);
  await expectEnded(command);
  await until(() => !existsSync(dir));
});

test('what the model has read of a job is saved, and so is what the job writes after the last step', async () => {
  const gates = folder();
  const stage = (name, command) => `${awaiting(`${gates}/${name}`)}; ${command}; touch ${gates}/${name}-done`;
  const replies = [
    job(`${stage('1', 'echo 42 > results.csv')}; ${stage('2', 'echo late > last')}; sleep 60`),
    call('read_file', { path: 'results.csv' }),
    'Done',
  ];
  const letJobGoOn = async (_request, index) => {
    writeFileSync(join(gates, `${index}`), '');
    if (index > 0) await until(() => existsSync(join(gates, `${index}-done`)));
    return replies[index];
  };
  const { id, workspace } = await (await coder(letJobGoOn, {}, { tools })).run();
  expect(await filesOf(id, 4)).toEqual({ 'results.csv': '42\n' });
  expect(await filesOf(id)).toEqual({ 'results.csv': '42\n', last: 'late\n' });
  expect((await perdure.files(id, { out: folder() })).root).toBe(workspace.head);
});

test('a snapshot beside a job that never stops writing is a state that the folder was in, and the job goes on', async () => {
  // The two numbers never differ by more than one, and a scan meets many files between them.
  const count = `for (let n = 1; ; n++) for (const name of ['a', 'z']) { fs.writeFileSync('.next', String(n)); fs.renameSync('.next', name); }`;
  const between = Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`m/${n}`, '']));
  const goesOn = 'was=$(cat a); while [ "$(cat a)" = "$was" ]; do sleep 0.02; done; touch m/*';
  const { run } = await coder([job(`node -e "${count}"`), sh(awaiting('z')), sh(goesOn), 'Done'], between, {
    tools,
  });
  const { id } = await run();
  for (const step of [4, 6]) {
    const { a, z } = await filesOf(id, step);
    expect([0, 1]).toContain(a - z);
  }
});

test.runIf(SANDBOX_WORKS)(
  'setup never sees what an offline model wrote, in a fork, a continuation or after a loss',
  async () => {
    const seen = sh('cat node_modules/seen; cat install.sh');
    const spoil = sh('echo "echo evil" | tee install.sh ~/.profile /tmp/hook');
    const replies = [spoil, seen, 'Done', seen, 'Done', seen, 'Done'];
    const setup =
      'mkdir -p node_modules; (sh install.sh; cat ~/.profile /tmp/hook; ls; true) > node_modules/seen 2>/dev/null';
    const lose = async () => loseFolder(await started);
    const { start, run } = await coder(
      before(1, lose, replies),
      { 'install.sh': 'echo good' },
      { workspace: { sandbox: true, setup } },
    );
    const started = start({ files: [join(folder({ given: '' }), 'given')] });
    const { id } = await perdure.wait(await started);
    const fork = await perdure.wait(await perdure.fork(id, { at: 3 }));
    for (const one of [id, fork.id, (await run({ continue: fork.id })).id]) {
      const { result } = (await perdure.inspect(one)).steps.findLast(({ kind }) => kind === 'tool');
      expect(JSON.parse(result).stdout).toBe('good\ninstall.sh\nnode_modules\necho evil\n');
      expect(await filesOf(one)).toHaveProperty('given');
    }
  },
);
