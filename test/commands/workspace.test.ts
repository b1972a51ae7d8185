// Commands and jobs in a run's own folder. Killed workers and lost machines are in test/slow/commands.test.ts.
import { existsSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { call, folder, lastOf, perdure, until } from '../support/harness.js';
import { SANDBOX_WORKS } from '../support/sandbox.js';
import { expectEnded, pidIn } from '../tools/processes.js';
import { coder, filesOf, sh, workingFolder, write } from '../workspace/support.js';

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
