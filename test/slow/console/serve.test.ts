// The console of a real `perdure serve`, with a file of tokens and a webhook.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { caller } from '../../http/support.js';
import { call, cli, folder, lastOf, latch, perdure, scripted, unique, until } from '../../support/harness.js';
import { screenshot } from '../browser.js';
import { audit, button, visit } from './support.js';

const TOOLS = `export default [
  { name: 'find_order', description: 'Finds an order', effect: 'read', run: () => ({ item: 'Espresso machine', paid: 480, shipping: 30 }) },
  {
    name: 'refund',
    description: 'Refunds an order',
    input: { type: 'object', properties: { order: { type: 'string' }, amount: { type: 'number', minimum: 0 }, reason: { type: 'string' } } },
    run: ({ amount }, { approval }) => ({ refunded: amount, approvedBy: approval.by }),
  },
];`;
const REFUND = { order: 'A-1042', amount: 480, reason: 'The boiler was cracked on arrival' };

async function listening(handle?) {
  const server = createServer(handle).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  return { server, port: server.address().port };
}

async function supportDesk(script) {
  const hooks = [];
  const receiver = await listening(
    async (request, response) => (hooks.push(await json(request)), response.end()),
  );
  // The webhook's link and the restarted server both need the port beforehand.
  const { server, port } = await listening();
  await once(server.close(), 'close');
  const url = `http://127.0.0.1:${port}`;
  const cwd = folder({
    'tools.mjs': TOOLS,
    'agent.yaml': {
      name: unique('support'),
      memory: false,
      model: { baseUrl: (await scripted(script)).url, name: 'scripted', price: { input: 3, output: 15 } },
      tools: { modules: ['./tools.mjs'] },
      approval: ['refund'],
      budget: { usd: 0.05, modelCalls: 10 },
      notify: { url: `http://127.0.0.1:${receiver.port}`, secretEnv: 'HOOK_SECRET', on: ['waiting'] },
    },
    'tokens.json': [
      { name: 'shop', tokenEnv: 'SHOP', tenant: 'acme', can: ['start'] },
      { name: 'finance', tokenEnv: 'FINANCE', can: ['read', 'approve', 'control'] },
      { name: 'manager', tokenEnv: 'MANAGER', can: ['read', 'approve'] },
    ],
  });
  const env = {
    ...Object.fromEntries(
      ['shop', 'finance', 'manager'].map((name) => [name.toUpperCase(), `secret-of-${name}-0123456789`]),
    ),
    HOOK_SECRET: `whsec_${btoa('0123456789abcdef01234567')}`,
    PERDURE_PUBLIC_URL: url,
  };
  const start = async () => {
    const { child, output } = cli(['serve', 'agent.yaml', '--tokens', 'tokens.json', '--port', `${port}`], {
      cwd,
      env,
    });
    await until(() => output().stdout || child.exitCode !== null);
    expect(output().stdout, output().stderr).toContain(url);
    return child;
  };
  return { hooks, env, start, shop: caller(url, env.SHOP) };
}

test("from a webhook's link one person edits and approves, a second is told so, and pages outlive the server", async () => {
  const lastReply = latch();
  const { hooks, env, start, shop } = await supportDesk(async (request) => {
    const turn = request.messages.filter(({ role }) => role === 'tool').length;
    if (turn < 2) return turn === 0 ? call('find_order', { order: 'A-1042' }) : call('refund', REFUND);
    await lastReply.opened;
    return `It is done: ${lastOf(request)}`;
  });
  const server = await start();
  const { id } = (await shop.post('/runs', { task: 'Refund order A-1042, which arrived broken' })).body;
  const { url: link } = (await until(() => hooks[0])).data;
  const [finance, manager] = [await visit(link, env.FINANCE), await visit(link, env.MANAGER)];
  await manager.sees('The boiler was cracked');
  await screenshot(finance, 'console', { clip: { x: 0, y: 0, width: 1000, height: 614 } });
  // The manager's page hears nothing more until its click, as if both clicked at once.
  const clicked = latch();
  await manager.route(`**/runs/${id}`, (route) =>
    clicked.opened.then(() => route.continue()).catch(() => {}),
  );

  await button(finance, 'Edit').click();
  for (const [amount, answer] of [
    ['450,50', 'amount must be a number'],
    ['-1', 'do not fit refund'],
    ['450.50', 'Approved by finance'],
  ]) {
    if (amount === '450.50') await audit(finance, 'edit');
    await finance.getByLabel('amount').fill(amount);
    await button(finance, 'Approve as edited').click();
    await finance.sees(answer);
  }
  await button(manager, 'Approve').click();
  await manager.sees('approve by finance came first');
  clicked.open();
  await manager.sees(
    'Yours came too late, and had no effect. Approved by finance, with amount set to 450.5.',
  );
  await screenshot(manager, 'console-second');

  await finance.locator('.row', { hasText: 'turn 3' }).waitFor();
  server.kill('SIGKILL');
  await finance.sees('The server does not answer. This page keeps trying');
  await audit(finance, 'offline');
  await finance.evaluate('window.sameDocument = true');
  lastReply.open();
  await start();
  await finance.sees(/It is done: [^]*"refunded":450\.5,"approvedBy":"finance"/);
  expect(await finance.evaluate('window.sameDocument')).toBe(true);
  expect(await finance.getByRole('alert').count()).toBe(0);

  const { actions, steps } = await perdure.inspect(id);
  expect(actions).toMatchObject([
    { action: 'approve', by: 'finance', details: { arguments: { ...REFUND, amount: 450.5 } } },
  ]);
  expect(await finance.locator('.row:not(.aside)').count()).toBe(steps.length);
});
