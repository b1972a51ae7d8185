// A program that uses only what release 1's docs show. Never change this file to suit a later release.
import assert from 'node:assert/strict';
import { connect, defineTool, loadAgent, UsageError } from 'perdure';
import { assertSurvivesRollover, type ScriptedReply, startScriptedModel } from 'perdure/testing';
import { startWorker } from 'perdure/worker';
import { agentQueue } from 'perdure/workflows';
import { z } from 'zod';

const tide = defineTool({
  name: 'tide',
  description: 'Next high water at a port',
  input: z.object({ port: z.string() }),
  effect: 'read',
  run: ({ port }) => (port === 'Dover' ? '11:47' : '06:12'),
});
const booked: string[] = [];
const book = defineTool<{ berth: number }>({
  name: 'book',
  description: 'Book a berth',
  input: { type: 'object', properties: { berth: { type: 'integer' } } },
  timeout: '10s',
  run({ berth }, { idempotencyKey }) {
    booked.push(idempotencyKey);
    return `berth ${berth} is booked`;
  },
});

type ChatRequest = Awaited<ReturnType<typeof startScriptedModel>>['requests'][number];
function script({ messages, response_format }: ChatRequest): ScriptedReply {
  const last = messages.at(-1)!;
  if (response_format) return { json: { ports: ['Brest', 'Dover'] } };
  const echo = /Echo <(.*)>/.exec(last.content);
  if (echo) return echo[1];
  const result = messages.findLast(({ role }) => role === 'tool');
  return result ? { text: result.content } : { calls: [{ name: 'book', arguments: { berth: 4 } }] };
}

const model = await startScriptedModel(script, { apiKey: 'key-of-north' });
const agent = await loadAgent({
  name: 'harbour',
  model: { baseUrl: model.url, name: 'scripted' },
  approval: ['book'],
  workflows: 'strategies.ts',
  budget: { modelCalls: 50 },
});

const perdure = await connect();
const worker = await startWorker(perdure, {
  agents: [agent],
  tools: [tide, book],
  apiKeyFor: ({ tenant }) => `key-of-${tenant}`,
  graceMs: 0,
});
try {
  const start = { agent, tenant: 'north', task: 'Book a berth.' };
  const id = await perdure.start({ ...start, taskQueue: agentQueue('harbour'), budget: { modelCalls: 1 } });
  const [{ step, kind, tool, arguments: asked }] = (await perdure.wait(id)).pending;
  assert.deepEqual([step, kind, tool, asked], [2, 'approval', 'book', { berth: 4 }]);
  await perdure.approve(id, { step, arguments: { berth: 5 } });
  assert.equal((await perdure.wait(id)).status, 'paused');
  await perdure.steer(id, 'Be brief.');
  await perdure.resume(id, { budget: { modelCalls: 10 } });
  const run = await perdure.result(id);
  assert.match(run.answer!, /berth 5 is booked/);
  assert.deepEqual([run.stopReason, run.usage.modelCalls, run.usage.toolCalls], ['answered', 2, 1]);

  const { steps, actions } = await perdure.inspect(id);
  assert.deepEqual(
    steps.map((one) => (one.kind === 'tool' ? one.idempotencyKey : one.path)),
    ['turn 1 / think', booked[0], 'turn 2 / think'],
  );
  assert.deepEqual(
    actions.map(({ action }) => action),
    ['approve', 'steer', 'resume'],
  );
  assert.match(JSON.stringify((await perdure.step(id, 3)).messages), /Be brief\./);
  const statuses: string[] = [];
  for await (const event of perdure.watch(id)) if (event.type === 'status') statuses.push(event.status);
  assert.equal(statuses.at(-1), 'completed');
  assert.equal((await perdure.export(id, { out: 'record', redact: true })).steps, 3);

  const fork = await perdure.fork(id, { at: 2 });
  await perdure.wait(fork);
  await perdure.deny(fork, { reason: 'The harbour is full' });
  assert.match((await perdure.result(fork)).answer!, /The harbour is full/);

  const cancelled = await perdure.start(start);
  await perdure.wait(cancelled);
  await perdure.pause(cancelled);
  await perdure.cancel(cancelled);
  assert.equal((await perdure.result(cancelled)).status, 'cancelled');
  assert.equal(booked.length, 1);

  const counted = await perdure.result(await perdure.start({ ...start, strategy: 'counting' }));
  assert.deepEqual(counted.output, { count: 2 });
  const survey = { agent, tools: [tide, book], script, task: 'Survey.', strategy: 'survey' };
  const surveyed = await assertSurvivesRollover(perdure, { ...survey, options: { rounds: 2 } });
  assert.equal(surveyed.answer, 'Brest ok 06:12,Dover ok 11:47');

  assert.equal((await perdure.list({ agent: 'harbour', status: 'cancelled' }))[0].id, cancelled);
  const memory = perdure.memory('harbour');
  const note = await memory.note('Berths are numbered');
  assert.equal((await memory.list()).notes[0].id, note);
  await assert.rejects(perdure.get('no-such-run'), UsageError);
} finally {
  await worker.stop();
  await perdure.close();
  await model.close();
}
console.log('All held.');
