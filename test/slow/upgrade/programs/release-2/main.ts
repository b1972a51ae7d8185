// A program that uses only what release 2's docs show. Never change this file to suit a later release.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  ApplyConflict,
  Conflict,
  connect,
  defineAgent,
  defineTool,
  OutcomeUnknown,
  type OutputOf,
  type RunId,
  UnknownRun,
  UsageError,
} from 'perdure';
import { createHandler } from 'perdure/http';
import { type ScriptedReply, startScriptedModel } from 'perdure/testing';
import { startWorker } from 'perdure/worker';
import { z } from 'zod';

const skipper = z.object({ skipper: z.string() });
const book = defineTool({
  name: 'book',
  description: 'Book a berth',
  input: z.object({ berth: z.number() }),
  context: skipper,
  effect: 'idempotent',
  needsApproval: ({ berth }) => berth > 3,
  run({ berth }, { runId, step, tenant, context, approval, workspace }) {
    const booking = [berth, runId, step, tenant, context.skipper, approval?.by];
    writeFileSync(join(workspace!, 'berths.txt'), `${booking.join(' ')}\n`);
    return 'Booked';
  },
});
const pay = defineTool({
  name: 'pay',
  description: 'Pay the harbour dues',
  input: z.object({}),
  run() {
    throw new OutcomeUnknown('The bank did not answer');
  },
});

const replies: ScriptedReply[] = [
  { calls: [{ name: 'ask_user', arguments: { question: 'Which berth?' } }] },
  { calls: [{ name: 'book', arguments: { berth: 4 } }] },
  { calls: [{ name: 'pay', arguments: {} }] },
  { json: { berth: 4 } },
  { json: { berth: 5 } },
];
const model = await startScriptedModel(replies);
mkdirSync('harbour');
writeFileSync('harbour/berths.txt', 'none\n');
writeFileSync('tides.txt', '11:47\n');
const agent = defineAgent({
  name: 'marina',
  model: { baseUrl: model.url, name: 'scripted' },
  tools: [book, pay, { ask: true }],
  context: skipper,
  output: z.object({ berth: z.number() }),
  onUnknownOutcome: 'wait',
  workspace: { from: './harbour' },
  store: './store',
});

const perdure = await connect();
const worker = await startWorker(perdure, { agents: [agent], maxConcurrentTools: 2, graceMs: 0 });
try {
  const start = { agent, tenant: 'south', context: { skipper: 'skipper-7' }, task: 'Book a berth.' };
  const id = await perdure.start({ ...start, id: 'booking', labels: { pier: 'east' }, files: ['tides.txt'] });
  const waitsFor = async () => (await perdure.wait(id)).pending[0];
  await perdure.answer(id, 'The fourth', { step: (await waitsFor()).step, by: 'skipper' });
  assert.equal((await waitsFor()).kind, 'approval');
  await perdure.approve(id, { by: 'harbour-master' });
  await perdure.resolve(id, { step: (await waitsFor()).step, happened: 'Paid', by: 'bank' });
  const berth: number | undefined = (await perdure.result(id)).output?.berth;
  assert.equal(berth, 4);
  assert.equal((await perdure.get('booking' as RunId<OutputOf<typeof agent>>)).output?.berth, 4);
  await assert.rejects(perdure.approve(id), Conflict);
  await assert.rejects(perdure.start({ ...start, context: {} as never }), UsageError);

  const booking = '4 booking 4 south skipper-7 harbour-master\n';
  assert.ok((await perdure.diff(id)).includes(`-none\n+${booking}`));
  await perdure.files(id, { out: 'before', step: 2 });
  assert.equal(readFileSync('before/berths.txt', 'utf8'), 'none\n');
  assert.equal(readFileSync('before/tides.txt', 'utf8'), '11:47\n');
  writeFileSync('before/berths.txt', 'mine\n');
  await assert.rejects(perdure.apply(id, { to: 'before' }), (error) => {
    assert.ok(error instanceof ApplyConflict);
    assert.deepEqual(error.paths, ['berths.txt']);
    return true;
  });
  await perdure.apply(id);
  assert.equal(readFileSync('harbour/berths.txt', 'utf8'), booking);

  const next = await perdure.start({ ...start, task: 'And the next?', continue: id });
  assert.equal((await perdure.result(next)).output?.berth, 5);
  assert.match(JSON.stringify(model.requests.at(-1)!.messages), /The fourth/);
  const [listed] = await perdure.list({
    tenant: 'south',
    labels: { pier: 'east' },
    status: ['completed'],
    since: '1d',
  });
  assert.equal(listed.tenant, 'south');
  const [{ key, runs, usage }] = await perdure.usage({ by: 'tenant', agent: 'marina' });
  assert.deepEqual([key, runs, usage.modelCalls], ['south', 2, 5]);

  const handler = createHandler(perdure, {
    agents: [agent],
    basePath: '/agents',
    async authenticate(request) {
      const tenant = request.headers.get('x-tenant');
      return tenant ? { name: 'clerk', tenant, can: ['read'] } : undefined;
    },
  });
  const statusFor = async (headers: Record<string, string>) =>
    (await handler(new Request(`http://localhost/agents/runs/${id}`, { headers }))).status;
  assert.equal(await statusFor({}), 401);
  assert.equal(await statusFor({ 'x-tenant': 'south' }), 200);
  assert.equal(await statusFor({ 'x-tenant': 'north' }), 404);

  const memory = perdure.memory('marina', { tenant: 'south' });
  await memory.note('Berth 4 is shallow');
  assert.equal((await memory.list()).notes[0].text, 'Berth 4 is shallow');
  await perdure.gc({ agent, grace: '1h' });
  await perdure.delete(next);
  await assert.rejects(perdure.get(next), UnknownRun);
  await perdure.delete({ tenant: 'south' });
  await assert.rejects(perdure.get(id), UnknownRun);
} finally {
  await worker.stop();
  await perdure.close();
}
await model.close();
console.log('All held.');
