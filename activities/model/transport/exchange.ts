import { formatDuration } from '../../../src/core/duration.js';
import { messageOf } from '../../../src/core/errors.js';
import { isRecord, type Json } from '../../../src/core/json.js';
import { ModelError } from '../../../src/core/model.js';
import type { Endpoint } from '../endpoint.js';
import { EventReader } from './events.js';
import { ServerError } from './server-error.js';

/** For how many timeouts a server's keep-alive pings stand in for output. */
const PING_PATIENCE = 5;
const MAX_TIMEOUT_MS = 2 ** 31 - 2000;

/** The options of one request, as both SDKs take them. */
export interface SendOptions {
  signal: AbortSignal;
  timeout: number;
  headers: Record<string, string | null>;
  query: Record<string, string>;
}

interface Exchange {
  send(options: SendOptions): Promise<Response>;
  onEvent(event: Json): void;
  /** Called after each read: how much of the reply has come, or Infinity to stop reading. */
  progress?(): number;
  timeoutMs: number;
  signal?: AbortSignal;
}

/**
 * One request and its response. `stopped` is a body that ended without saying that it was whole.
 * Throws the signal's reason, a ServerError or a ModelError.
 */
export async function exchange(endpoint: Endpoint, job: Exchange): Promise<'done' | 'stopped' | 'oversized'> {
  job.signal?.throwIfAborted();
  const timeoutMs = Math.min(job.timeoutMs, MAX_TIMEOUT_MS);
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  const silence = setTimeout(abort, timeoutMs);
  job.signal?.addEventListener('abort', abort, { once: true });
  let answered = false;
  try {
    const authorization = endpoint.apiKey ? `Bearer ${endpoint.apiKey}` : null;
    const headers = { authorization, ...endpoint.settings.headers };
    const { query } = endpoint;
    const response = await job.send({ signal: controller.signal, timeout: timeoutMs + 1000, headers, query });
    answered = true;
    silence.refresh();
    const events = new EventReader((event) => job.onEvent(event));
    let last = { size: 0, at: performance.now() };
    for await (const chunk of response.body ?? []) {
      events.push(chunk as Uint8Array);
      const size = job.progress?.() ?? 0;
      if (events.oversized || size === Infinity) {
        abort();
        return 'oversized';
      }
      if (events.done) return 'done';
      if (size > last.size) last = { size, at: performance.now() };
      if (performance.now() - last.at < timeoutMs * (PING_PATIENCE - 1)) silence.refresh();
    }
    events.end();
    return events.done ? 'done' : 'stopped';
  } catch (error) {
    const timedOut = controller.signal.aborted;
    if (answered) abort();
    job.signal?.throwIfAborted();
    if (!timedOut) throw faultOf(error, endpoint.url, answered);
    const message = `${endpoint.url} sent nothing for ${formatDuration(timeoutMs)}. If the model is only slow, raise model.timeout.`;
    throw new ModelError('retryable', message, { lost: true });
  } finally {
    clearTimeout(silence);
    job.signal?.removeEventListener('abort', abort);
  }
}

function faultOf(error: unknown, url: string, answered: boolean): Error {
  if (error instanceof ModelError || error instanceof ServerError) return error;
  if (isRecord(error) && typeof error.status === 'number' && error.headers instanceof Headers) {
    return new ServerError(error.error, error.status, error.headers);
  }
  if (error instanceof TypeError && !answered) {
    return new ModelError(
      'blocked',
      `The key or a header for ${url} holds a character that HTTP does not allow. Check both.`,
    );
  }
  const cause = error instanceof Error && error.cause ? error.cause : error;
  const code = isRecord(cause) && typeof cause.code === 'string' ? cause.code : undefined;
  return answered || code === 'ECONNRESET'
    ? new ModelError('retryable', `The connection to ${url} broke before the reply was whole.`, {
        lost: true,
      })
    : new ModelError(
        'retryable',
        `Cannot reach ${url} (${code ?? messageOf(cause)}). Check the address, and that the server is running.`,
      );
}
