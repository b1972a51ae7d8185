import { expect, onTestFinished, test } from 'vitest';
import { ensureTemporal, stopTemporal } from '../../src/local/temporal/server.js';
import { call, env, folder, lastOf, until } from '../support/harness.js';
import { kill, project } from '../support/project.js';

test('after a kill of both the process and the server, resume repeats nothing that was recorded', async () => {
  const home = { PERDURE_HOME: folder() };
  const server = { env: { ...env, ...home } };
  onTestFinished(() => stopTemporal(server));
  const { run, on, model, calls } = await project(
    [call('unsafe'), call('idempotent', { hang: true }), 'Done'],
    {},
    { env: home },
  );
  const running = run();
  await until(() => calls().length === 2);
  await kill(running);
  process.kill((await ensureTemporal(server)).pid, 'SIGKILL');

  expect(await on('resume')).toMatchObject({ code: 0, stdout: 'Done\n' });
  const [unsafe, ...idempotent] = calls();
  expect([unsafe, idempotent, model.requests.length]).toEqual([
    expect.stringMatching(/^unsafe/),
    [idempotent[0], idempotent[0]],
    3,
  ]);
});

test('an unsafe tool that was cut short ran once, and the model is told that its outcome is unknown', async () => {
  const { run, on, model, calls } = await project([call('unsafe', { hang: true }), 'Looked']);
  const running = run();
  await until(() => calls().length === 1);
  await kill(running);
  expect((await on('resume')).stdout).toBe('Looked\n');
  expect([calls().length, lastOf(model.requests[1])]).toEqual([1, expect.stringContaining('unknown')]);
  expect((await on('inspect', ['--json'])).json().steps[1].status).toBe('unknown');
});
