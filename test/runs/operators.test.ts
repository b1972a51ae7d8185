import { expect, test } from 'vitest';
import { z } from 'zod';
import { Conflict, UnknownRun } from '../../src/index.js';
import { call, lastOf, perdure, serve } from '../support/harness.js';

/** An agent that asks to pay once, and answers with what came of it. */
async function cashier(tuning = {}) {
  const paid = [];
  const input = z.object({ sum: z.number().refine((sum) => sum < 100, 'is over the limit') });
  const tools = [{ name: 'pay', description: 'Pays', input, run: ({ sum }) => (paid.push(sum), 'Paid') }];
  const script = (request) => (request.messages.length > 2 ? lastOf(request) : call('pay', { sum: 1 }));
  return { paid, ...(await serve(script, { approval: ['pay'] }, { tools, ...tuning })) };
}

const payload = (encoding, data) => ({
  metadata: { encoding: Buffer.from(encoding) },
  data: Buffer.from(data),
});

test('signals that cannot be read are ignored with a warning, and the run goes on', async () => {
  const { run, agent, paid, worker, startWorker } = await cashier();
  const { id } = await run();
  const foreign = [
    ['approve', payload('text/plain', 'yes')],
    ['deny', payload('binary/encrypted', 'noise')],
    ['steer', payload('json/plain', '{"text":')],
    ['approve', payload('json/plain', `{"arguments":${'{"a":'.repeat(5000)}1${'}'.repeat(5001)}`)],
    ['pause', payload('json/plain', '{}'), payload('text/plain', 'a second argument')],
    ['__temporal_other'],
  ];
  for (const [signalName, ...payloads] of foreign) {
    await perdure.temporal.workflowService.signalWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId: id },
      signalName,
      input: { payloads },
    });
  }
  expect((await perdure.wait(id)).status).toBe('waiting');
  expect(await perdure.list({ agent: agent.name })).toMatchObject([{ id, status: 'waiting' }]);
  const { actions, warnings } = await perdure.inspect(id);
  expect([actions, warnings.map((warning) => /"(\w+)" was ignored/.exec(warning)[1])]).toEqual([
    [],
    ['approve', 'deny', 'steer', 'pause', '__temporal_other'],
  ]);

  await worker.stop();
  await startWorker();
  await perdure.approve(id);
  expect([(await perdure.wait(id)).answer, paid]).toEqual(['Paid', [1]]);
});

test.each(['a worker', 'no worker'])(
  'of operators who race, with %s, one wins and the rest get a conflict',
  async (how) => {
    const { run, paid, worker, startWorker } = await cashier();
    const ids = (await Promise.all([run(), run()])).map(({ id }) => id);
    if (how === 'no worker') await worker.stop();
    const orders = [
      ['approve', 'deny', 'approve'],
      ['deny', 'approve', 'deny'],
    ];
    const winners = await Promise.all(
      orders.map(async (names, index) => {
        const results = await Promise.allSettled(names.map((name) => perdure[name](ids[index])));
        expect(results.flatMap(({ reason }) => reason ?? [])).toEqual([
          expect.any(Conflict),
          expect.any(Conflict),
        ]);
        return names[results.findIndex(({ status }) => status === 'fulfilled')];
      }),
    );
    if (how === 'no worker') await startWorker();
    for (const [index, id] of ids.entries()) {
      await perdure.result(id);
      const { steps, actions } = await perdure.inspect(id);
      expect(steps[1].status).toBe(winners[index] === 'approve' ? 'ok' : 'denied');
      expect(actions.flatMap(({ action, ignored }) => (ignored ? [] : action))).toEqual([winners[index]]);
    }
    expect(paid).toHaveLength(winners.filter((name) => name === 'approve').length);
    await expect(perdure.approve('no-such-run')).rejects.toThrow(UnknownRun);
  },
);

test.for([2000, 1])(
  'an edit that only the worker can refuse leaves the call waiting, with a rollover at %i events',
  async (rollOverAt) => {
    const { run, paid } = await cashier({ rollOverAt });
    const { id } = await run();
    const waits = {
      status: 'waiting',
      pending: [{ step: 2, arguments: { sum: 1 } }],
      usage: { toolCalls: 0 },
    };
    await perdure.temporal.workflow.getHandle(id).signal('approve', { arguments: { sum: 'all' } });
    expect(await perdure.wait(id)).toMatchObject(waits);
    await perdure.approve(id, { arguments: { sum: 500 } });
    expect(await perdure.wait(id)).toMatchObject(waits);

    await perdure.approve(id, { arguments: { sum: 50 } });
    await perdure.result(id);
    const { actions, warnings } = await perdure.inspect(id);
    expect([paid, actions.map(({ ignored }) => ignored)]).toEqual([[50], [true, true, undefined]]);
    expect(warnings.at(-1)).toContain('is over the limit');
  },
);
