import type { Context } from 'hono';
import { z } from 'zod';
import { control } from '../client/control.js';
import { currentRun, listFilterSchema, listRuns } from '../client/list.js';
import { forkOptionsSchema } from '../client/perdure.js';
import { runIdSchema } from '../client/start.js';
import type { Run } from '../client/types.js';
import { UsageError } from '../core/errors.js';
import { runInputSchema, textMessageSchema } from '../core/run-input.js';
import { REQUEST_BODIES } from '../core/signals.js';
import { HttpError } from './errors.js';
import { eventsRoute } from './events.js';
import { type Route, route } from './route.js';
import { inspectedRunSchema, runSchema, wholeStepSchema } from './schemas.js';
import type { ServedRuns } from './served-runs.js';
import type { Service } from './service.js';

const newId = runIdSchema.refine((id) => !/^\.\.?$/.test(id), 'cannot be part of a URL').optional();

// The model and the tenant decide what is spent and with whose key, so neither is a caller's to name.
const startSchema = runInputSchema.omit({ model: true, tenant: true, history: true, output: true }).extend({
  // A picture named by its hash could be another caller's.
  messages: z.array(textMessageSchema).optional(),
  continue: z
    .string()
    .optional()
    .describe('A completed run, whose conversation and tool calls come before the task'),
  agent: z.string().optional().describe('May be left out where only one is served'),
  strategy: z.string().min(1).max(200).optional().describe("The agent's own unless said"),
  id: newId.describe('An id that exists attaches to that run'),
});
const forkSchema = forkOptionsSchema.omit({ model: true, tenant: true }).extend({ id: newId });

const listSchema = listFilterSchema.extend({
  limit: z.coerce.number().int().min(1).max(1000).default(50),
  page: z.coerce.number().int().min(1).default(1),
});
const stepsSchema = z.strictObject({
  steps: z.enum(['', 'true', '1', 'false', '0']).optional().describe('Adds every step, note and action'),
});

const CONTROLS = {
  pause: 'Start no new step',
  resume: 'Lift a pause or a block, and set a budget anew',
  cancel: 'End a run for good',
  steer: 'Guide every later model call',
  approve: 'Let a waiting call run',
  deny: 'Refuse a waiting call',
  resolve: 'Settle a call whose outcome is unknown',
  answer: 'Answer a question that the agent asked',
} as const;

export function runRoutes(service: Service, runs: ServedRuns): Route[] {
  const { perdure } = service;
  const { temporal, server } = perdure;
  const idOf = (c: Context): string => c.req.param('id')!;
  const created = (c: Context, run: Run): Response =>
    c.json(run, 201, { location: `/runs/${encodeURIComponent(run.id)}` });

  return [
    route({
      method: 'POST',
      path: '/runs',
      operationId: 'start',
      summary: 'Start a run',
      body: startSchema,
      replies: {
        201: { description: 'The new run', json: runSchema },
        200: { description: 'The run that has this id and task already', json: runSchema },
      },
      async handle(c, { body: { agent, ...options } }) {
        const served = runs.agent(agent ?? (runs.names.length === 1 ? runs.names[0] : undefined));
        if (!served) {
          const cause =
            agent === undefined
              ? 'The body names no agent'
              : `No agent ${JSON.stringify(agent.slice(0, 100))} is served here`;
          throw new HttpError(400, `${cause}; use one of ${runs.names.join(', ')}`);
        }
        const started = await runs.start(served, options);
        return started.created ? created(c, started.run) : c.json(started.run);
      },
    }),
    route({
      method: 'GET',
      path: '/runs',
      operationId: 'list',
      summary: 'List runs: open ones first, then the latest to end',
      query: listSchema,
      replies: { 200: { description: 'A page of runs', json: z.array(runSchema) } },
      handle: async (c, { query }) => c.json(await listRuns(temporal, server, query, runs.names)),
    }),
    route({
      method: 'GET',
      path: '/runs/:id',
      operationId: 'get',
      summary: 'Read a run',
      query: stepsSchema,
      replies: { 200: { description: 'The run', json: z.union([inspectedRunSchema, runSchema]) } },
      async handle(c, { query: { steps = 'false' } }) {
        const { described } = await runs.find(idOf(c));
        const plain = steps === 'false' || steps === '0';
        return c.json(await (plain ? currentRun(temporal, server, described) : perdure.inspect(idOf(c))));
      },
    }),
    route({
      method: 'GET',
      path: '/runs/:id/steps/:n',
      operationId: 'step',
      summary: 'Read one step whole, with its prompt as sent',
      replies: { 200: { description: 'The step', json: wholeStepSchema } },
      async handle(c) {
        await runs.find(idOf(c));
        const n = c.req.param('n')!;
        if (!/^[1-9]\d{0,8}$/.test(n)) throw new HttpError(400, 'A step is a whole number from 1 up');
        const step = await perdure.step(idOf(c), Number(n)).catch((error: unknown) => {
          throw error instanceof UsageError ? new HttpError(404, error.message) : error;
        });
        return c.json(step);
      },
    }),
    eventsRoute(service, runs),
    ...(Object.keys(CONTROLS) as (keyof typeof CONTROLS)[]).map((name) =>
      route<unknown, unknown>({
        method: 'POST',
        path: `/runs/:id/${name}`,
        operationId: name,
        summary: CONTROLS[name],
        body: name === 'cancel' ? z.strictObject({}) : REQUEST_BODIES[name],
        replies: { 200: { description: 'The run, with the request in its history', json: runSchema } },
        async handle(c, { body }) {
          await runs.find(idOf(c));
          await control(temporal, idOf(c), name, body);
          return c.json(await perdure.get(idOf(c)));
        },
      }),
    ),
    route({
      method: 'POST',
      path: '/runs/:id/fork',
      operationId: 'fork',
      summary: 'Start a new run from the steps before one of this run',
      body: forkSchema,
      replies: { 201: { description: 'The new run', json: runSchema } },
      handle: async (c, { body }) => created(c, await runs.fork(idOf(c), body)),
    }),
  ];
}
