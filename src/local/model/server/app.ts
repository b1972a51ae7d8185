import { type Context, Hono } from 'hono';
import { bearerAuth } from 'hono/bearer-auth';
import { stream } from 'hono/streaming';
import PQueue from 'p-queue';
import { explain, messageOf } from '../../../core/errors.js';
import { parseJson } from '../../../core/json.js';
import { type ChatRequest, chatRequestSchema } from './chat-request.js';
import type { Engine } from './engine.js';
import { generateReply } from './reply.js';
import { errorBody, eventWire, jsonWire } from './wire.js';

const KEEP_ALIVE_MS = 2000;
/** A prompt that leaves less room than this could get no useful reply. */
const MIN_REPLY_TOKENS = 16;
/** A request with more characters than this per token of context cannot fit, so it is refused untokenized. */
const MAX_CHARACTERS_A_TOKEN = 64;

interface AppSettings {
  name: string;
  apiKey: string;
  idleMs: number;
  onIdle(): void;
}

/** The part of OpenAI's chat completions that perdure uses. Requests wait in turn for the engine. */
export function createApp(engine: Engine, settings: AppSettings): Hono {
  const queue = new PQueue({ concurrency: engine.parallel });
  const idle = setTimeout(() => queue.pending === 0 && settings.onIdle(), settings.idleMs).unref();
  queue.on('idle', () => idle.refresh());

  function respond(c: Context, request: ChatRequest, prompt: number[]): Response {
    const wire = (request.stream ? eventWire : jsonWire)(settings.name, prompt.length);
    const { signal } = c.req.raw;
    c.header('content-type', wire.contentType);
    return stream(c, async (body) => {
      const send = (text: string): void => void (text && body.write(text));
      send(wire.keepAlive);
      const ticker = setInterval(() => send(wire.keepAlive), KEEP_ALIVE_MS);
      const onText = (text: string): void => send(wire.text(text));
      const ending = await queue
        .add(async () => wire.end(await generateReply(engine, { request, prompt, signal, onText })), {
          throwOnTimeout: true,
        })
        .catch((error: unknown) => wire.error(messageOf(error)));
      clearInterval(ticker);
      await body.write(ending);
    });
  }

  function overflow(c: Context, promptTokens: number): Response {
    const sizes = { n_prompt_tokens: promptTokens, n_ctx: engine.contextTokens };
    const message = `the request (${promptTokens} tokens) exceeds the available context size (${engine.contextTokens} tokens)`;
    return c.json(errorBody(400, 'exceed_context_size_error', message, sizes), 400);
  }

  return new Hono()
    .use(bearerAuth({ token: settings.apiKey }), (_, next) => {
      idle.refresh();
      return next();
    })
    .get('/v1/models', (c) =>
      c.json({
        object: 'list',
        data: [
          { id: settings.name, object: 'model', owned_by: 'local', context_length: engine.contextTokens },
        ],
      }),
    )
    .post('/v1/chat/completions', async (c) => {
      const refuse = (message: string): Response =>
        c.json(errorBody(400, 'invalid_request_error', message), 400);
      const text = await c.req.text();
      if (text.length > engine.contextTokens * MAX_CHARACTERS_A_TOKEN)
        return overflow(c, Math.ceil(text.length / 4));
      const { data: request, error } = chatRequestSchema.safeParse(parseJson(text));
      if (error) return refuse(explain(error));
      let prompt: number[];
      try {
        prompt = engine.tokenize(request);
      } catch (refusal) {
        return refuse(`the model's chat template refused the request: ${messageOf(refusal)}`);
      }
      if (prompt.length + MIN_REPLY_TOKENS > engine.contextTokens) return overflow(c, prompt.length);
      return respond(c, request, prompt);
    });
}
