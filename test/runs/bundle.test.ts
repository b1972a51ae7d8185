import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/perdure.js';
import { call, env, lastOf, perdure, serve, unique } from '../support/harness.js';

test('a worker that encrypts can load the bundle', async () => {
  const client = await connect({
    env: { ...env, PERDURE_ENCRYPTION_KEY: randomBytes(32).toString('base64') },
  });
  onTestFinished(() => client.close());
  const { run } = await serve(['Done.'], {}, { client });
  expect(await run()).toMatchObject({ status: 'completed', answer: 'Done.' });
});

test('runs that share a worker share no state', async () => {
  const reply = (request) =>
    request.messages.length > 2 ? lastOf(request) : call('echo', { text: lastOf(request) });
  const tools = [
    {
      name: 'echo',
      description: 'Echoes',
      effect: 'read',
      input: { type: 'object' },
      run: ({ text }) => text,
    },
  ];
  const { run } = await serve(reply, {}, { tools });
  const tasks = ['one', 'two', 'three', 'four'];
  const runs = [
    await run({ task: tasks[0] }),
    ...(await Promise.all(tasks.slice(1).map((task) => run({ task })))),
  ];
  expect(runs.map(({ answer, usage }) => [answer, usage.modelCalls, usage.toolCalls])).toEqual(
    tasks.map((task) => [task, 2, 1]),
  );
});

test('a short-lived worker folds the signals that others have left to memory', async () => {
  const scope = unique('scope');
  const store = perdure.memory(scope);
  await Promise.all(Array.from({ length: 250 }, () => store.note('Keep it short.')));
  const { run, worker } = await serve(['Done.'], { memory: { scope } });
  await run();
  await worker.stop();
  await store.read();
  expect(store.backlog).toBeLessThan(250);
});
