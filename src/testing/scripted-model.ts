import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { explain, messageOf } from '../core/errors.js';
import { parseJson } from '../core/json.js';
import { oneLine } from '../core/text.js';
import { renderAnswer, requestSchema, type ScriptedReply, type ScriptedRequest } from './scripted-reply.js';

export type { ScriptedReply, ScriptedRequest };

export interface ScriptedModel {
  /** The base URL, ending in `/v1`. */
  url: string;
  /** The chat requests so far, apart from those with a wrong key. */
  requests: ScriptedRequest[];
  /** Stops the server. Rejects where a request was unexpected or a listed reply went unused. */
  close(): Promise<void>;
}

/** An OpenAI-compatible endpoint on loopback that replies from a list or a function. */
export async function startScriptedModel(
  script:
    | ScriptedReply[]
    | ((request: ScriptedRequest, index: number) => ScriptedReply | Promise<ScriptedReply>),
  options: { apiKey?: string; port?: number; keepRequests?: boolean } = {},
): Promise<ScriptedModel> {
  const { apiKey, port = 0, keepRequests = true } = options;
  const requests: ScriptedRequest[] = [];
  let asked = 0;
  let firstFault: Error | undefined;

  async function chat(incoming: IncomingMessage, text: string, response: ServerResponse): Promise<void> {
    const body = parseJson(text);
    const parsed = requestSchema.safeParse(body);
    if (!parsed.success) throw new Error(`not a chat request: ${explain(parsed.error)}`);
    const request = { ...(body as object), headers: incoming.headers } as ScriptedRequest;
    const index = asked++;
    if (keepRequests) requests.push(request);
    const reply = typeof script === 'function' ? await script(request, index) : script[index];
    if (reply === undefined) {
      const last = oneLine(JSON.stringify(request.messages.at(-1)?.content ?? null), 200);
      throw new Error(`no reply for request ${index + 1}, whose last message is ${last}`);
    }
    play(reply, request, response);
  }

  const server = createServer({ noDelay: true, keepAliveTimeout: 60_000 }, (incoming, response) => {
    const chunks: Buffer[] = [];
    incoming.on('data', (chunk: Buffer) => chunks.push(chunk));
    incoming.on('end', () => {
      const route = `${incoming.method} ${incoming.url?.split('?')[0]}`;
      if (apiKey !== undefined && incoming.headers.authorization !== `Bearer ${apiKey}`) {
        refuse(response, 401, 'Incorrect API key', 'invalid_api_key');
      } else if (route === 'GET /v1/models') {
        const data = [{ id: 'scripted', object: 'model', created: 0, owned_by: 'perdure' }];
        send(response, 200, JSON.stringify({ object: 'list', data }));
      } else if (route === 'POST /v1/chat/completions') {
        chat(incoming, Buffer.concat(chunks).toString(), response).catch((error: unknown) => {
          const message = `The scripted model got an unexpected request: ${messageOf(error)}`;
          firstFault ??= new Error(message, { cause: error });
          refuse(response, 400, message, 'unexpected_request');
        });
      } else {
        refuse(response, 404, `No route for ${route}`, 'not_found');
      }
    });
  });
  await once(server.listen({ port, host: '127.0.0.1', backlog: 4096 }), 'listening');

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    requests,
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
      if (firstFault) throw firstFault;
      if (Array.isArray(script) && asked < script.length) {
        throw new Error(`The scripted model used only ${asked} of its ${script.length} replies`);
      }
    },
  };
}

function play(reply: ScriptedReply, request: ScriptedRequest, response: ServerResponse): void {
  const headers = { 'content-type': request.stream ? 'text/event-stream' : 'application/json' };
  if (typeof reply === 'string') {
    play({ text: reply }, request, response);
  } else if ('stall' in reply) {
    response.writeHead(200, headers).write(request.stream ? 'data: {"choices":[]}\n\n' : '{');
  } else if ('status' in reply) {
    const { status, body = { error: { message: `Scripted status ${status}` } } } = reply;
    send(response, status, typeof body === 'string' ? body : JSON.stringify(body), reply.headers);
  } else {
    const body = renderAnswer(request, reply);
    if (!reply.delayMs) return send(response, 200, body, headers);
    const timer = setTimeout(send, reply.delayMs, response, 200, body, headers);
    // A long delay must not keep the process alive once its caller has gone.
    if (response.destroyed) clearTimeout(timer);
    else response.on('close', () => clearTimeout(timer));
  }
}

function refuse(response: ServerResponse, status: number, message: string, code: string): void {
  send(response, status, JSON.stringify({ error: { message, type: 'invalid_request_error', code } }));
}

function send(
  response: ServerResponse,
  status: number,
  body: string,
  headers: Record<string, string> = {},
): void {
  response.statusCode = status;
  response.setHeader('content-type', 'application/json');
  for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
  response.end(body);
}
