import { expect, test } from 'vitest';
import { lastOf, serve } from '../support/harness.js';

test('a think tag inside a code fence stays in the answer', async () => {
  const answer = 'Write:\n```xml\n<think>plan</think>\n```';
  const { run } = await serve(() => `<think>Hm.</think>Final Answer: ${answer}`);
  const runs = await Promise.all(['react', 'chain-of-thought'].map((strategy) => run({ strategy })));
  expect(runs.map((one) => one.answer)).toEqual([answer, answer]);
});

test('a long id in the output is never rounded', async () => {
  const id = '1234567890123456789';
  const output = { type: 'object', properties: { id: { type: ['integer', 'string'] } }, required: ['id'] };
  const { run, model } = await serve([`{"id":${id}}`, `{"id":${id}}`, `{"id":"${id}"}`], { output });
  expect((await run()).output).toEqual({ id });
  expect(lastOf(model.requests[2])).toContain('cannot be passed on exactly');
});

test("a gateway's time-outs use up the budget of calls", async () => {
  const { run, model } = await serve(() => ({ status: 504 }), { budget: { modelCalls: 3 } });
  const { status, usage } = await run();
  expect([status, usage.modelCalls, model.requests.length]).toEqual(['paused', 3, 3]);
});
