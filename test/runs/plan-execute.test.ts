import { expect, test } from 'vitest';
import { call, folder, lastOf, serve } from '../support/harness.js';
import { textOf } from '../support/strategy-scripts.js';

const plan = (...steps) => ({ json: { steps } });
const finish = (result, more = {}) => call('finish_step', { status: 'done', result, ...more });
const together = (...replies) => ({ calls: replies.flatMap(({ calls }) => calls) });
const toolsOf = ({ tools = [] }) => tools.map((tool) => tool.function.name);
const statuses = ({ notes }) => notes.at(-1).data.map(({ step, status }) => `${step} ${status}`);

test('the planner looks around with the tools that only read, and can use no other', async () => {
  const cwd = folder({ 'port.txt': 'Oban' });
  const write = call('write_file', { path: 'port.txt', content: 'Mull' });
  const script = [call('read_file', { path: 'port.txt' }), write, plan('Sail'), finish('Sailed'), 'Arrived'];
  const file = { strategy: 'plan-execute', tools: { files: { write: true } } };
  const { run, model } = await serve(script, file, { cwd, rollOverAt: 1 });
  const { answer, steps } = await run();
  expect(answer).toBe('Arrived');
  expect(toolsOf(model.requests[0])).toContain('read_file');
  expect(toolsOf(model.requests[0])).not.toContain('write_file');
  expect(lastOf(model.requests[1])).toContain('Oban');
  expect(steps.flatMap(({ tool }) => tool ?? [])).toEqual(['read_file']);
});

test('a step ends by a call, which may change the plan within maxSteps, or fail and get a new one', async () => {
  const script = [
    plan('Find', 'Fly'),
    together(call('evaluate_expression', { expression: '6*' }), finish('Too early')),
    finish('An island', { remaining: ['a', 'b', 'c'] }),
    finish('An island', { remaining: ['Swim', 'Land'] }),
    finish('Too cold', { status: 'failed' }),
    plan('Sail', 'Moor'),
    finish('Sailed and moored', { remaining: [] }),
    'Arrived',
  ];
  const { run, model } = await serve(script, { strategy: 'plan-execute', options: { maxSteps: 3 } });
  const ended = await run();
  expect([ended.answer, ended.stopReason]).toEqual(['Arrived', 'answered']);
  expect(statuses(ended)).toEqual(['Find done', 'Swim failed', 'Sail done']);
  expect(lastOf(model.requests[2])).toContain('another call of this turn failed');
  expect(lastOf(model.requests[3])).toMatch(/goes on: remaining.*2/);
  expect(lastOf(model.requests[5])).toMatch(/An island[^]*Swim[^]*Too cold[^]*Land/);
});

test('an older result is short, and can be read whole in a later execution', async () => {
  const long = (name) => `${name} begins${' word'.repeat(4000)} ${name} ends`;
  const script = [
    plan('One', 'Two', 'Three'),
    finish(long('first')),
    finish(long('second')),
    together(call('read_result', { id: 'step 1' }), call('read_result', { id: 'step 9' })),
    finish('Compared'),
    'Done',
  ];
  const { run, model } = await serve(script, { strategy: 'plan-execute' }, { rollOverAt: 20 });
  expect(await run()).toMatchObject({ answer: 'Done', stopReason: 'answered' });
  const [, first, second, third, after] = model.requests;
  expect(textOf(third)).toMatch(/first begins.*"step 1"[^]*second ends/);
  expect(textOf(third)).not.toContain('first ends');
  expect([second, third].map((request) => toolsOf(request).includes('read_result'))).toEqual([false, true]);
  const [whole, missing] = after.messages.slice(-2).map(({ content }) => content);
  expect(whole).toBe(long('first'));
  expect(missing).toMatch(/^Error: No result has the id step 9/);
  expect(third.messages[0]).toEqual(first.messages[0]);
});
