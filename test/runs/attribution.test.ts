import { expect, test } from 'vitest';
import { Conflict } from '../../src/index.js';
import { call, perdure, serve, unique } from '../support/harness.js';

const acme = { tenant: 'acme', labels: { plan: 'gold' }, context: { customer: 'c-1' } };

test('a fork and a continuation keep the tenant, add to the labels and cannot leave the tenant', async () => {
  const { run, start } = await serve(() => 'Done', { budget: { modelCalls: 9 } });
  const first = await run({ ...acme, budget: { tokens: 50_000 } });
  const shown = { tenant: 'acme', labels: acme.labels, budget: { modelCalls: 9, tokens: 50_000 } };
  expect([first, await perdure.get(first.id)]).toMatchObject([shown, shown]);
  expect(first).not.toHaveProperty('context');

  const labels = { ticket: '7' };
  for (const id of [
    await perdure.fork(first.id, { at: 1, labels }),
    await start({ continue: first.id, labels }),
  ])
    expect(await perdure.result(id)).toMatchObject({ tenant: 'acme', labels: { plan: 'gold', ticket: '7' } });
  await expect(perdure.fork(first.id, { at: 1, tenant: 'other' })).rejects.toThrow('another tenant');
  await expect(start({ continue: first.id, tenant: 'other' })).rejects.toThrow('another tenant');
});

test('a start attaches only to a run of the same tenant and context, and refuses bad labels', async () => {
  const { start } = await serve(() => 'Done');
  const id = await start({ ...acme, id: unique('run') });
  expect(await start({ ...acme, id })).toBe(id);
  for (const change of [{ tenant: 'other' }, { tenant: undefined }, { context: { customer: 'c-2' } }])
    await expect(start({ ...acme, id, ...change })).rejects.toThrow(Conflict);
  await expect(start({ labels: { 'a b': 'c' } })).rejects.toThrow('a key is up to 64');
  await expect(start({ context: { text: 'x'.repeat(20_000) } })).rejects.toThrow('context: is over 16 KB');
});

test('every action names who did it, and a second actor is told who was first', async () => {
  const tools = [{ name: 'pay', description: 'Pays', run: () => 'Paid' }];
  const { run, worker, startWorker } = await serve(
    [call('pay'), call('pay')],
    { approval: ['pay'] },
    { tools },
  );
  const { id } = await run();
  await perdure.pause(id, { by: 'support' });
  await perdure.steer(id, 'Be brief', { by: 'support' });
  await perdure.resume(id, { by: 'ops', budget: { modelCalls: 7 } });
  await perdure.approve(id, { by: 'finance' });
  expect(await perdure.wait(id)).toMatchObject({ pending: [{ step: 4 }], budget: { modelCalls: 7 } });
  await expect(perdure.deny(id, { step: 2 })).rejects.toThrow('approve by finance came first');
  await worker.stop();
  await perdure.cancel(id, { by: 'ops' });
  await expect(perdure.approve(id, { step: 4 })).rejects.toThrow('cancel by ops came first');
  await startWorker();
  await perdure.result(id);
  expect((await perdure.inspect(id)).actions.map(({ action, by }) => `${action} ${by}`)).toEqual([
    'pause support',
    'steer support',
    'resume ops',
    'approve finance',
    'cancel ops',
  ]);
});
