import PQueue from 'p-queue';
import { expect, test } from 'vitest';
import { daemon } from '../http/support.js';
import { call, folder, perdure, scripted, unique, until } from '../support/harness.js';

const RUNS = 1000;
const CALLERS = 50;

test(`${RUNS} runs through HTTP on two workers, one killed midway, all answer right`, async () => {
  let modelCalls = 0;
  let doomed;
  let killedAfter;
  const model = await scripted(
    ({ messages, headers }) => {
      // Each process has its own key, so the doomed one dies while it is certain to hold a step.
      if (++modelCalls >= RUNS && !killedAfter && headers.authorization === 'Bearer doomed') {
        killedAfter = modelCalls;
        doomed.process.child.kill('SIGKILL');
        return { stall: true };
      }
      const { role, content } = messages.at(-1);
      return role === 'tool'
        ? String(JSON.parse(content).result)
        : call('evaluate_expression', { expression: content });
    },
    { keepRequests: false },
  );
  const file = { name: unique('load'), model: { baseUrl: model.url, name: 'scripted', apiKeyEnv: 'KEY' } };
  const cwd = folder({ 'agent.json': file });
  const { api } = await daemon(['serve', 'agent.json'], { cwd, env: { KEY: 'spared' } });
  doomed = await daemon(['worker', 'agent.json'], { cwd, env: { KEY: 'doomed' } });

  const began = performance.now();
  const numbers = Array.from({ length: RUNS }, (_, index) => index + 1);
  const runs = await new PQueue({ concurrency: CALLERS }).addAll(
    numbers.map((n) => async () => {
      const { status, headers } = await api.post('/runs', { task: `${n} * 977` });
      expect(status).toBe(201);
      await api.get(`${headers.location}/events`);
      return (await api.get(headers.location)).body;
    }),
  );
  const seconds = (performance.now() - began) / 1000;

  expect(runs.map(({ status, answer }) => [status, answer])).toEqual(
    numbers.map((n) => ['completed', String(n * 977)]),
  );
  await until(() => doomed.process.child.signalCode === 'SIGKILL');
  const repeated = runs.filter(({ usage }) => usage.modelCalls > 2);
  expect(repeated.length).toBeGreaterThan(0);
  const { steps } = await perdure.inspect(repeated[0].id);
  expect(steps.map(({ status }) => status)).toEqual(['ok', 'ok', 'ok']);
  const doomedSteps = doomed.logs().filter(({ msg }) => msg === 'step').length;
  console.log(
    `${RUNS} runs in ${seconds.toFixed(0)} s; the killed worker had done ${doomedSteps} steps and died at model call ` +
      `${killedAfter}; ${modelCalls - 2 * RUNS} model calls were repeated`,
  );
});
