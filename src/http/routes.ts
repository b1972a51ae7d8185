import { callerSchema } from './caller.js';
import { chatRoutes } from './chat.js';
import { codecRoutes } from './codec.js';
import { consoleRoutes } from './console.js';
import { controlRoutes } from './controls.js';
import { eventsRoute } from './events.js';
import { fileRoutes } from './files.js';
import { healthRoutes } from './health.js';
import { withDocument } from './openapi.js';
import { type Route, route } from './route.js';
import { runRoutes } from './runs.js';
import type { Service } from './service.js';
import { stepRoutes } from './steps.js';

const me = route({
  method: 'GET',
  path: '/me',
  rights: [],
  operationId: 'me',
  summary: 'Who the caller is, and what it may do',
  replies: { 200: { description: 'The caller', json: callerSchema } },
  handle: (c, { caller }) => c.json(caller),
});

/** The whole API. Each route names the rights that it needs. */
export function allRoutes(service: Service): Route[] {
  const api = withDocument(service, [
    me,
    ...runRoutes(service),
    ...stepRoutes(service),
    ...fileRoutes(service),
    eventsRoute(service),
    ...controlRoutes(service),
    ...chatRoutes(service),
    ...codecRoutes(service),
    ...healthRoutes(service),
  ]);
  return [...api, ...consoleRoutes()];
}
