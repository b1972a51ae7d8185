import { z } from 'zod';
import { watchWithDeltas } from '../client/history/deltas.js';
import type { Perdure } from '../client/perdure.js';
import { HttpError, httpErrorOf } from './errors.js';
import { isOn, type Route, runRoute, switchSchema } from './route.js';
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
    query: z.object({ deltas: switchSchema.describe('Adds the text of replies as it comes') }),
    headers: { 'Last-Event-ID': 'Goes on after this event' },
    replies: {
      200: {
        description: 'Server-sent events, each with this as its data',
        text: 'text/event-stream',
        each: eventSchema,
      },
      204: { description: 'The run has ended, and the caller has had every event' },
    },
    async handle(c, { id, described, query }) {
      const last = c.req.header('last-event-id') || '0';
      if (!/^\d{1,12}$/.test(last)) throw new HttpError(400, 'Last-Event-ID must be the number of an event');
      const after = Number(last);
      // An EventSource connects again whenever a stream ends, until it gets a 204.
      if (after > 0 && described.closeTime && (await eventsOf(perdure, id, after).next()).done)
        return c.body(null, 204);

      return eventStream(c, service, async (stream, signal) => {
        try {
          for await (const [n, event] of eventsOf(perdure, id, after, signal, isOn(query.deltas)))
            await stream.writeSSE({ id: n?.toString(), event: event.type, data: JSON.stringify(event) });
        } catch (error) {
          if (signal.aborted) return;
          await stream.writeSSE({ event: 'error', data: JSON.stringify(httpErrorOf(error, log).body) });
        }
      });
    },
  });
}

/**
 * Events are a pure function of history, so every server numbers them alike and none has to remember. Deltas are not
 * in history, and have no number.
 */
async function* eventsOf(
  perdure: Perdure,
  id: string,
  after: number,
  signal?: AbortSignal,
  withDeltas?: boolean,
): AsyncGenerator<[number | undefined, StreamedEvent]> {
  let n = 0;
  const events = withDeltas ? watchWithDeltas(perdure.temporal, id, signal) : perdure.watch(id, { signal });
  for await (const event of events) {
    if (event.type === 'delta') yield [undefined, event];
    else if (++n > after) yield [n, event];
  }
  if (++n > after) yield [n, { type: 'end', run: await perdure.get(id) }];
}
