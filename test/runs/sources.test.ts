import { createRequire } from 'node:module';
import { ApplicationFailure, RawValue } from '@temporalio/common';
import { NativeConnection, Worker } from '@temporalio/worker';
import { expect, onTestFinished, test } from 'vitest';
import { call, folder, lastOf, perdure, serve, unique } from '../support/harness.js';
import { textOf } from '../support/strategy-scripts.js';

test('a skill runs a nested loop with its body and its files, and AGENTS.md reaches both loops', async () => {
  const cwd = folder({
    '.git': '',
    'AGENTS.md': '# Rules\nHOUSE RULE',
    'secret.txt': 'SECRET',
    'skills/tide-table/SKILL.md': '---\nname: tide-table\ndescription: Reads tide tables\n---\nSKILL BODY',
    'skills/tide-table/oban.txt': '04:10',
    'skills/broken/SKILL.md': 'no front matter',
  });
  const read = (path) => ({ name: 'read_skill_file', arguments: { path } });
  const script = [
    call('tide_table', { task: 'Oban', context: 'today' }),
    { calls: [read('oban.txt'), read('../../secret.txt')] },
    'At 04:10',
    'High water is at 04:10',
  ];
  const { run, model } = await serve(script, { skills: ['skills'], agentsMd: {} }, { cwd });
  const { id, steps, warnings } = await run();
  const [outer, inner, reading] = model.requests;
  expect([textOf(outer).includes('SKILL BODY'), textOf(outer).includes('HOUSE RULE')]).toEqual([false, true]);
  expect(textOf(inner)).toMatch(/^SKILL BODY[^]*HOUSE RULE[^]*Oban\n\ntoday$/);
  expect([textOf(reading).includes('04:10'), textOf(reading).includes('SECRET')]).toEqual([true, false]);
  expect(steps[1]).toMatchObject({ tool: 'tide_table', status: 'ok', result: 'At 04:10' });
  expect(steps[3].path).toBe('turn 1 / tide_table / turn 1 / read_skill_file');
  expect(warnings.join()).toContain('broken');

  const fork = await perdure.wait(await perdure.fork(id, { at: steps.length + 1 }));
  expect(fork).toMatchObject({ answer: 'High water is at 04:10', usage: { modelCalls: 4, toolCalls: 3 } });
});

test("another worker's activity is a tool", async () => {
  const taskQueue = unique('billing');
  const activity = {
    name: 'refund',
    taskQueue,
    description: 'Refund',
    input: { type: 'object', required: ['order'] },
  };
  const { run, model } = await serve(
    [call('refund'), call('refund', { order: 0 }), call('refund', { order: 7 }), 'Done'],
    { tools: { activities: [activity] } },
  );
  const orders = [];
  const refund = async ({ order }) => (
    orders.push(order),
    order ? { refunded: order } : Promise.reject(new Error('No such order'))
  );
  const connection = await NativeConnection.connect({ address: perdure.server.address });
  const billing = await Worker.create({ connection, taskQueue, activities: { refund } });
  onTestFinished(() => connection.close());
  const { steps } = await billing.runUntil(run());
  expect(orders).toEqual([0, 7]);
  expect(model.requests.slice(1).map(lastOf)).toEqual([
    expect.stringContaining('Invalid arguments'),
    'Error: No such order',
    '{"refunded":7}',
  ]);
  expect(steps[5]).toMatchObject({ status: 'ok', result: '{"refunded":7}', attempts: 1 });
});

test("an activity's long id keeps its digits, its quoted list is decoded, and it can say that it lost track", async () => {
  const taskQueue = unique('posts');
  const input = { type: 'object', properties: { tags: { type: 'array' } } };
  const { run } = await serve([call('post', { tags: '["a"]' }), call('post', { tags: [] }), 'Done'], {
    tools: { activities: [{ name: 'post', taskQueue, description: 'Post', input }] },
  });
  const post = async ({ tags }) => {
    if (tags.length === 0) throw ApplicationFailure.create({ type: 'OutcomeUnknown', message: 'no receipt' });
    const data = Buffer.from(`{"id":1234567890123456789,"tags":${JSON.stringify(tags)}}`);
    return RawValue.fromPayload({ metadata: { encoding: Buffer.from('json/plain') }, data });
  };
  const connection = await NativeConnection.connect({ address: perdure.server.address });
  const posts = await Worker.create({ connection, taskQueue, activities: { post } });
  onTestFinished(() => connection.close());
  const { steps } = await posts.runUntil(run());
  expect([steps[1], steps[3]]).toMatchObject([
    { status: 'ok', result: '{"id":"1234567890123456789","tags":["a"]}' },
    { status: 'unknown', result: expect.stringContaining('no receipt') },
  ]);
});

test("the protocol's reference MCP server works in a run", async () => {
  const server = createRequire(import.meta.url).resolve(
    '@modelcontextprotocol/server-everything/dist/index.js',
  );
  const { run, model } = await serve([call('echo', { message: 'ahoy' }), 'Done'], {
    tools: { mcp: { all: { command: process.execPath, args: [server] } } },
  });
  await run();
  expect(lastOf(model.requests[1])).toContain('ahoy');
});

test('a flood and a tool that never returns are results, and the run goes on', async () => {
  const tools = [
    { name: 'flood', description: 'x', effect: 'read', run: () => 'x'.repeat(100_000_000) },
    { name: 'hang', description: 'x', effect: 'read', timeout: '200ms', run: () => new Promise(() => {}) },
    { name: 'hang_unsafely', description: 'x', timeout: '200ms', run: () => new Promise(() => {}) },
  ];
  const { run } = await serve([{ calls: tools.map(({ name }) => ({ name })) }, 'Done'], {}, { tools });
  const { answer, steps } = await run();
  expect([answer, ...steps.slice(1, 4).map(({ status }) => status)]).toEqual([
    'Done',
    'ok',
    'error',
    'unknown',
  ]);
  expect([steps[2].attempts, steps[3].attempts]).toEqual([2, 1]);
  expect(steps[1].result.length).toBeLessThan(33_000);
});
