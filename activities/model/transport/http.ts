import { request as plainRequest, type IncomingMessage } from 'node:http';
import { request as tlsRequest } from 'node:https';

const CONNECT_TIMEOUT_MS = 10_000;
const DRAIN_MS = 1000;
const ERROR_BODY_BYTES = 65_536;

/**
 * The `fetch` that the SDKs use. Node's own gives up after 300 s of silence, with no way to allow
 * more, and a model on a CPU can take longer than that to read a prompt. This one follows no
 * redirect, so a key goes only to the address it was meant for.
 */
export function httpFetch(input: string | URL | Request, init: RequestInit = {}): Promise<Response> {
  const url = new URL(input instanceof Request ? input.url : input);
  const headers = Object.fromEntries(
    init.headers instanceof Headers ? init.headers : new Headers(init.headers),
  );
  const { method, signal } = init;
  return new Promise((resolve, reject) => {
    const request = (url.protocol === 'https:' ? tlsRequest : plainRequest)(url, { method, headers });
    const abort = (): void => void request.destroy(new Error('aborted'));
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort, { once: true });
    request.on('error', reject);
    request.on('socket', (socket) => {
      if (!socket.connecting) return;
      const timer = setTimeout(() => request.destroy(new Error('no connection in 10s')), CONNECT_TIMEOUT_MS);
      socket.once('connect', () => clearTimeout(timer)).once('close', () => clearTimeout(timer));
    });
    request.on('response', (response) => {
      try {
        resolve(asResponse(response));
      } catch (error) {
        request.destroy(error as Error);
      }
    });
    request.end(init.body as string | undefined);
  });
}

function asResponse(response: IncomingMessage): Response {
  const status = response.statusCode ?? 502;
  const headers = Object.entries(response.headers).map(([name, value]): [string, string] => [
    name,
    String(value),
  ]);
  const body = bodyOf(response, status < 300 ? Infinity : ERROR_BODY_BYTES);
  return new Response([204, 205, 304].includes(status) ? null : body, { status, headers });
}

function bodyOf(response: IncomingMessage, limit: number): ReadableStream<Uint8Array> {
  let open = true;
  let bytes = 0;
  return new ReadableStream({
    start(controller) {
      const finish = (error?: Error): void => {
        if (open && error) controller.error(error);
        else if (open) controller.close();
        open = false;
      };
      response.on('error', finish).on('end', finish);
      response.on('data', (chunk: Buffer) => {
        if (open) controller.enqueue(chunk);
        bytes += chunk.length;
        if (bytes <= limit) return;
        finish();
        response.destroy();
      });
    },
    cancel() {
      open = false;
      // The last event often comes just before the end of the body. Waiting keeps the connection.
      if (!response.complete) setTimeout(() => response.complete || response.destroy(), DRAIN_MS).unref();
    },
  });
}
