import { expect, test } from 'vitest';
import { call, cli, folder, lastOf, perdure, scripted, unique, until } from '../support/harness.js';

function runWith(model, file) {
  const id = unique('night');
  const agent = { name: unique('agent'), memory: false, model: { baseUrl: model.url, name: 'scripted' } };
  const cwd = folder({ 'agent.json': { ...agent, ...file } });
  return { id, run: cli(['run', '-a', 'agent.json', '--id', id, 'Do it'], { cwd, wrapper: ['nohup'] }) };
}

test('under nohup, a run outlives its terminal and stays for a question that has a time-out', async () => {
  const model = await scripted((request, index) =>
    index === 0 ? call('ask_user', { question: 'Which?' }) : lastOf(request),
  );
  const { id, run } = runWith(model, { tools: { ask: { timeout: '1h' } } });
  await until(() => run.output().stderr.includes(`perdure answer ${id}`));
  run.child.kill('SIGHUP');
  await perdure.answer(id, 'The second');
  expect(await run).toMatchObject({ code: 0, stdout: 'The second\n' });
});

test('with no terminal, a run goes on by itself once a question has timed out', async () => {
  const model = await scripted([call('ask_user', { question: 'Which?' }), 'My own choice']);
  const { run } = runWith(model, { tools: { ask: { timeout: '2s' } } });
  expect(await run).toMatchObject({ code: 0, stdout: 'My own choice\n' });
});
