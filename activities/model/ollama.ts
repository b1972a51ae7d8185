import { z } from 'zod';
import type { Json } from '../../src/core/json.js';
import type { Listing } from '../../src/core/model.js';
import type { Endpoint } from './endpoint.js';
import { maybeCount } from './protocols/lenient.js';
import { exchange } from './transport/exchange.js';

const LOAD_TIMEOUT_MS = 120_000;

const loadedSchema = z.object({
  models: z.array(z.object({ name: z.string(), context_length: maybeCount })),
});
const shownSchema = z.object({ capabilities: z.array(z.string()).default([]) });

/** Ollama picks the window as it loads a model, by the memory at hand, and tells it only through its own API. */
export async function askOllama(endpoint: Endpoint, model: string): Promise<Listing> {
  const window = async (): Promise<number | undefined> =>
    loadedSchema
      .parse(await ask(endpoint, 'ps'))
      .models.find(({ name }) => name === model || name === `${model}:latest`)?.context_length;
  const { capabilities } = shownSchema.parse(await ask(endpoint, 'show', { model }));
  // A request with no prompt only loads the model.
  const contextTokens =
    (await window()) ?? (await ask(endpoint, 'generate', { model, stream: false }).then(window));
  return { name: model, ...(contextTokens && { contextTokens }), thinks: capabilities.includes('thinking') };
}

async function ask(endpoint: Endpoint, route: string, body?: object): Promise<Json> {
  let answer: Json = null;
  await exchange(endpoint, {
    send: ({ client, request: { signal, headers } }) =>
      client.fetch!(`${endpoint.url.replace(/\/v1$/, '')}/api/${route}`, {
        signal,
        headers: Object.entries(headers).filter((header): header is [string, string] => header[1] !== null),
        ...(body && { method: 'POST', body: JSON.stringify(body) }),
      }),
    onEvent: (event) => (answer = event),
    timeoutMs: LOAD_TIMEOUT_MS,
  });
  return answer;
}
