// A shop's support agent. It pays small refunds at once, and calls on finance for the others.
// docs/applications.md says how to run it.
import { createHash, timingSafeEqual } from 'node:crypto';
import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { connect, defineAgent, defineTool, type OutputOf, type RunId, UnknownRun } from 'perdure';
import { createHandler } from 'perdure/http';
import { startWorker } from 'perdure/worker';
import { z } from 'zod';

// These two stand for the shop's database.
const orders = [
  { id: 'A1', customerId: 'customer-17', item: 'Kettle', dollars: 50 },
  { id: 'A2', customerId: 'customer-17', item: 'Bicycle', dollars: 500 },
  { id: 'B1', customerId: 'customer-42', item: 'Lamp', dollars: 80 },
];
const refunds = new Map<string, { order: string; amount: number; approvedBy?: string }>();
const refunded = (order: string): number =>
  [...refunds.values()].reduce((sum, one) => sum + (one.order === order ? one.amount : 0), 0);

// The model never sees the context, so it cannot be talked into serving another customer.
const context = z.object({ customerId: z.string() });

const listOrders = defineTool({
  name: 'list_orders',
  description: "The customer's orders",
  effect: 'read',
  context,
  run: (_args, call) =>
    orders
      .filter(({ customerId }) => customerId === call.context.customerId)
      .map(({ id, item, dollars }) => ({ id, item, dollars, refunded: refunded(id) })),
});

const refund = defineTool({
  name: 'refund',
  description: 'Pays back an amount of an order, in dollars',
  input: z.object({ order: z.string(), amount: z.number() }),
  effect: 'idempotent',
  context,
  // Otherwise five refunds of $100 would get round the agent's rule.
  needsApproval: ({ order }) => refunded(order) > 0,
  run({ order, amount }, { context: { customerId }, idempotencyKey, approval }) {
    if (refunds.has(idempotencyKey)) return 'Paid';
    const bought = orders.find((one) => one.id === order && one.customerId === customerId);
    if (!bought) throw new Error(`This customer has no order ${order}`);
    const left = bought.dollars - refunded(order);
    if (amount <= 0 || amount > left) throw new Error(`Give an amount above 0 and up to ${left}`);
    refunds.set(idempotencyKey, { order, amount, approvedBy: approval?.by });
    console.log(`Paid $${amount} on ${order}${approval ? `, approved by ${approval.by}` : ''}`);
    return 'Paid';
  },
});

const agent = defineAgent({
  name: 'refunds',
  instructions: "You answer a shop's customers. Look at their orders, and refund what arrived damaged.",
  tools: [listOrders, refund],
  context,
  output: z.object({ reply: z.string(), refundedDollars: z.number() }),
  approval: [{ tool: 'refund', unless: { amount: { minimum: 0, maximum: 100 } }, timeout: '48h' }],
  notify: { urlEnv: 'FINANCE_HOOK_URL', secretEnv: 'FINANCE_HOOK_SECRET', on: ['waiting', 'blocked'] },
  budget: { modelCalls: 20 },
});

// This stands for the shop's own log-in.
function bears(request: Request, variable: 'SHOP_TOKEN' | 'FINANCE_TOKEN'): boolean {
  const hash = (text: string): Buffer => createHash('sha256').update(text).digest();
  const [token, given] = [agent.env[variable], request.headers.get('authorization') ?? ''];
  return token !== undefined && timingSafeEqual(hash(given), hash(`Bearer ${token}`));
}

const perdure = await connect();
const worker = await startWorker(perdure, { agents: [agent] });
const app = new Hono();

// The shop's front end opens tickets for the customer who is logged in, and reads the replies.
app.use('/customers/*', async (c, next) => (bears(c.req.raw, 'SHOP_TOKEN') ? next() : c.body(null, 401)));
app.post('/customers/:customerId/tickets', async (c) => {
  const { customerId } = c.req.param();
  const task = await c.req.text();
  if (!task.trim()) return c.text("Send the customer's message as the body", 400);
  // Each customer is a tenant, with a memory of their own.
  const id = await perdure.start({ agent, task, tenant: customerId, context: { customerId } });
  return c.json({ id }, 201);
});
app.get('/customers/:customerId/tickets/:id', async (c) => {
  const run = await perdure.get(c.req.param('id') as RunId<OutputOf<typeof agent>>);
  if (run.tenant !== c.req.param('customerId')) return c.notFound();
  return c.json({ status: run.status, reply: run.output?.reply });
});
app.onError((error, c) => {
  if (error instanceof UnknownRun) return c.notFound();
  console.error(error);
  return c.body(null, 500);
});

// Finance gets perdure's own API and console, to read and approve.
const closing = new AbortController();
const handler = createHandler(perdure, {
  agents: [agent],
  basePath: '/agents',
  signal: closing.signal,
  authenticate: (request) =>
    bears(request, 'FINANCE_TOKEN') ? { name: 'finance', can: ['read', 'approve'] } : undefined,
});
app.all('/agents/*', (c) => handler(c.req.raw));

const address = { hostname: '127.0.0.1', port: Number(agent.env.PORT ?? 3000) };
const server = serve({ ...address, fetch: app.fetch }, ({ port }) =>
  console.log(`Listening on http://127.0.0.1:${port}`),
);
await new Promise((resolve) => process.once('SIGINT', resolve).once('SIGTERM', resolve));
closing.abort();
server.close();
await worker.stop();
await perdure.close();
