import { type Context, Hono } from 'hono';
import { cors } from 'hono/cors';
import { type Caller, requireRights } from './caller.js';
import { HttpError, httpErrorOf } from './errors.js';
import { admit } from './guard.js';
import { inputOf, type Route } from './route.js';
import { ServedRuns } from './served-runs.js';
import type { Service } from './service.js';

export type Handler = (request: Request) => Promise<Response>;

/** The caller of an open route. */
const NOBODY: Caller = { name: 'nobody', can: [] };

/** Every request passes here: who is calling, whether it may, and only then its input. */
export function createApp(service: Service, routes: Route[]): Handler {
  const { perdure, authenticate, basePath, log } = service;
  const app = new Hono();
  const { uiUrl } = perdure.server;
  const page = URL.canParse(uiUrl) ? new URL(uiUrl).origin : uiUrl;
  const allowHeaders = ['authorization', 'authorization-extras', 'content-type', 'x-namespace'];
  const callerOf = async (c: Context, { rights, fromTemporalUi }: Route): Promise<Caller> =>
    rights === 'open' ? NOBODY : admit(c, authenticate, fromTemporalUi && page);

  for (const path of new Set(routes.map((one) => one.path))) {
    const here = routes.filter((one) => one.path === path);
    // A preflight carries no token, so it is answered first.
    if (here[0]!.fromTemporalUi)
      app.use(
        basePath + path,
        cors({ origin: page, credentials: true, allowMethods: ['POST'], allowHeaders }),
      );
    for (const one of here) {
      app.on(one.method, basePath + path, async (c) => {
        const caller = await callerOf(c, one);
        if (one.rights !== 'open') requireRights(caller, one.rights);
        return one.handle(c, { ...(await inputOf(one, c)), caller, runs: new ServedRuns(service, caller) });
      });
    }
    app.all(basePath + path, async (c) => {
      await callerOf(c, here[0]!);
      const allow = here.map(({ method }) => method).join(', ');
      c.header('allow', allow);
      throw new HttpError(405, `${path} does not take ${c.req.method}; use ${allow}`);
    });
  }
  app.all('*', async (c) => {
    await admit(c, authenticate);
    const hasApi = routes.some(({ path }) => path === '/openapi.json');
    const remedy = hasApi ? `${basePath}/openapi.json lists the routes` : '`perdure serve` has the API';
    throw new HttpError(404, `There is no route ${c.req.method} ${c.req.path}; ${remedy}`);
  });
  app.onError((thrown, c) => {
    const error = httpErrorOf(thrown, log);
    return c.json(c.req.path.startsWith(`${basePath}/v1/`) ? error.openAiBody : error.body, error.status);
  });
  return async (request) => app.fetch(request);
}
