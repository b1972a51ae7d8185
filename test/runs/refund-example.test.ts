import { readFileSync, writeFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { perdure, until } from '../support/harness.js';
import { receiver } from '../support/receiver.js';
import { EXAMPLE, refundApp, tsc } from '../support/refund-app.js';

const source = readFileSync(`${EXAMPLE}/app.ts`, 'utf8');

beforeAll(async () => expect(await tsc(EXAMPLE)).toMatchObject({ stdout: '', exitCode: 0 }));

test('the example is under 150 lines, and a wrong context or output field does not compile', async () => {
  expect(source.split('\n').length).toBeLessThan(150);
  const mistakes = {
    'wrong-key': [
      'context: { customerId } })',
      'context: { customer: customerId } })',
      /'customer' does not exist/,
    ],
    'wrong-type': [
      'context: { customerId } })',
      'context: { customerId: 17 } })',
      /'number' is not assignable/,
    ],
    'no-context': [', context: { customerId } })', ' })', /not assignable/],
    'in-a-tool': ['call.context.customerId', 'call.context.customerID', /'customerID' does not exist/],
    'misspelt-output': ['output?.reply', 'output?.repyl', /'repyl' does not exist/],
  };
  // Only from inside the package does `perdure` resolve to it.
  for (const [name, [right, wrong]] of Object.entries(mistakes))
    writeFileSync(`${EXAMPLE}/dist/${name}.ts`, source.replace(right, wrong));
  const files = Object.keys(mistakes).map((name) => `${name}.ts`);
  const project = { extends: '../tsconfig.json', compilerOptions: { noEmit: true }, files };
  writeFileSync(`${EXAMPLE}/dist/mistakes.json`, JSON.stringify(project));
  const lines = (await tsc(`${EXAMPLE}/dist/mistakes.json`)).stdout.split('\n');
  for (const [name, [, , message]] of Object.entries(mistakes))
    expect(lines.filter((line) => line.includes(`${name}.ts(`))).toEqual([expect.stringMatching(message)]);
});

test('the example pays $50 at once, $500 when finance approves, and nothing odd unapproved', async () => {
  const hook = await receiver();
  const { ticket, shop, finance, paid, model, stop } = await refundApp(hook);

  const small = await ticket('customer-17', [{ order: 'A1', amount: 50 }]);
  expect(await perdure.wait(small)).toMatchObject({ status: 'completed' });
  expect(await (await shop(`/customers/customer-17/tickets/${small}`)).json()).toMatchObject({
    reply: expect.stringContaining('Paid'),
  });
  expect((await shop(`/customers/customer-42/tickets/${small}`)).status).toBe(404);

  const large = await ticket('customer-17', [{ order: 'A2', amount: 500 }]);
  await until(() => hook.events[0]);
  const url = `https://shop.example/agents/console/#/runs/${large}`;
  expect(hook.events).toMatchObject([
    { type: 'run.waiting', data: { id: large, tenant: 'customer-17', url } },
  ]);
  expect(paid()).toEqual(['Paid $50 on A1']);
  expect((await shop(`/agents/runs/${large}/approve`, {})).status).toBe(401);
  expect((await finance(`/agents/runs/${large}/approve`, {})).status).toBe(200);
  await perdure.result(large);
  expect((await perdure.inspect(large)).actions).toMatchObject([{ action: 'approve', by: 'finance' }]);

  const before = model.requests.length;
  const outcomeOf = async (refunds) => {
    const { id, status, output } = await perdure.wait(await ticket('customer-42', refunds));
    if (status !== 'waiting') return output.reply;
    await finance(`/agents/runs/${id}/deny`, {});
    await perdure.result(id);
    return status;
  };
  const odd = [
    ...['50', null, -900].map((amount) => ({ order: 'B1', amount })),
    { order: 'nowhere', amount: 5 },
  ];
  expect(await Promise.all(odd.map((one) => outcomeOf([one])))).toEqual([
    'waiting',
    expect.stringContaining('Invalid arguments'),
    'waiting',
    expect.stringContaining('has no order'),
  ]);
  const part = { order: 'B1', amount: 30 };
  expect(await outcomeOf([part, part])).toBe('waiting');
  expect(paid()).toEqual(['Paid $50 on A1', 'Paid $500 on A2, approved by finance', 'Paid $30 on B1']);

  const [first, second] = [model.requests.slice(0, before), model.requests.slice(before)].map((requests) =>
    JSON.stringify(requests),
  );
  expect(first).toContain('Bicycle');
  expect(second).not.toMatch(/Kettle|Bicycle|\bA[12]\b/);
  expect(first + second).not.toMatch(/customer-(17|42)|customerId/);
  expect(await stop()).toBe(0);
});
