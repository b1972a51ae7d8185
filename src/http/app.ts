import { Hono } from 'hono';
import { cors } from 'hono/cors';
import { chatRoutes } from './chat.js';
import { codecRoutes } from './codec.js';
import { HttpError, httpErrorOf } from './errors.js';
import { guard } from './guard.js';
import { healthRoutes } from './health.js';
import { withDocument } from './openapi.js';
import { answer } from './route.js';
import { runRoutes } from './runs.js';
import { ServedRuns } from './served-runs.js';
import type { Service } from './service.js';

export function createApp(service: Service): Hono {
  const { perdure, token, agents, log } = service;
  const runs = agents && new ServedRuns(service, agents);
  const routes = runs
    ? withDocument([
        ...runRoutes(service, runs),
        ...chatRoutes(service, runs),
        ...codecRoutes(service),
        ...healthRoutes(service),
      ])
    : healthRoutes(service);

  const app = new Hono();
  const { uiUrl } = perdure.server;
  const page = URL.canParse(uiUrl) ? new URL(uiUrl).origin : uiUrl;
  const guarded = guard({ token });
  const allowHeaders = ['authorization', 'authorization-extras', 'content-type', 'x-namespace'];
  for (const path of new Set(routes.map((one) => one.path))) {
    const here = routes.filter((one) => one.path === path);
    const { access } = here[0]!;
    // A preflight carries no token, so it is answered first.
    if (access === 'ui')
      app.use(
        path,
        cors({ origin: page, credentials: true, allowMethods: ['POST'], allowHeaders }),
        guard({ token, page }),
      );
    else if (access !== 'open') app.use(path, guarded);
    for (const one of here) app.on(one.method, path, (c) => answer(one, c));
    app.all(path, (c) => {
      const allow = here.map(({ method }) => method).join(', ');
      c.header('allow', allow);
      throw new HttpError(405, `${path} does not take ${c.req.method}; use ${allow}`);
    });
  }
  app.all('*', guarded, (c) => {
    const remedy = runs ? '/openapi.json lists the routes' : '`perdure serve` has the API';
    throw new HttpError(404, `There is no route ${c.req.method} ${c.req.path}; ${remedy}`);
  });
  app.onError((thrown, c) => {
    const error = httpErrorOf(thrown, log);
    return c.json(c.req.path.startsWith('/v1/') ? error.openAiBody : error.body, error.status);
  });
  return app;
}
