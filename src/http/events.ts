import type { Perdure } from '../client/perdure.js';
import { HttpError, httpErrorOf } from './errors.js';
import { type Route, runRoute } from './route.js';
import { eventSchema, type StreamedEvent } from './schemas.js';
import type { Service } from './service.js';
import { eventStream } from './stream.js';

export function eventsRoute(service: Service): Route {
  const { perdure, log } = service;
  return runRoute({
    method: 'GET',
    path: '/runs/:id/events',
    rights: ['read'],
    operationId: 'events',
    summary: 'Everything that has happened in a run, and then what happens, until it ends',
    headers: { 'Last-Event-ID': 'Goes on after this event' },
    replies: {
      200: {
        description: 'Server-sent events, each with this as its data',
        text: 'text/event-stream',
        each: eventSchema,
      },
      204: { description: 'The run has ended, and the caller has had every event' },
    },
    async handle(c, { id, described }) {
      const last = c.req.header('last-event-id') || '0';
      if (!/^\d{1,12}$/.test(last)) throw new HttpError(400, 'Last-Event-ID must be the number of an event');
      const after = Number(last);
      // An EventSource connects again whenever a stream ends, until it gets a 204.
      if (after > 0 && described.closeTime && (await eventsOf(perdure, id, after).next()).done)
        return c.body(null, 204);

      return eventStream(c, service, async (stream, signal) => {
        try {
          for await (const [n, event] of eventsOf(perdure, id, after, signal))
            await stream.writeSSE({ id: String(n), event: event.type, data: JSON.stringify(event) });
        } catch (error) {
          if (signal.aborted) return;
          await stream.writeSSE({ event: 'error', data: JSON.stringify(httpErrorOf(error, log).body) });
        }
      });
    },
  });
}

/** Events are a pure function of history, so every server numbers them alike and none has to remember. */
async function* eventsOf(
  perdure: Perdure,
  id: string,
  after: number,
  signal?: AbortSignal,
): AsyncGenerator<[number, StreamedEvent]> {
  let n = 0;
  for await (const event of perdure.watch(id, { signal })) if (++n > after) yield [n, event];
  if (++n > after) yield [n, { type: 'end', run: await perdure.get(id) }];
}
