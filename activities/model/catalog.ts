import { z } from 'zod';
import type { Json } from '../../src/core/json.js';
import { blocked } from '../../src/core/model.js';
import { oneLine } from '../../src/core/text.js';
import { classify } from './transport/classify.js';
import { requireKey, type Endpoint } from './endpoint.js';
import { exchange } from './transport/exchange.js';
import { maybeCount } from './protocols/lenient.js';
import { PROTOCOLS } from './protocols/index.js';
import { ServerError } from './transport/server-error.js';

const LIST_TIMEOUT_MS = 15_000;

const entriesSchema = z.array(
  z.object({
    id: z.string().min(1),
    max_model_len: maybeCount,
    context_length: maybeCount,
    context_window: maybeCount,
    max_context_length: maybeCount,
    max_input_tokens: maybeCount,
  }),
);
const listSchema = z.union([
  entriesSchema,
  z.object({ data: entriesSchema.nullable() }).transform(({ data }) => data ?? []),
]);

export interface ListedModel {
  name: string;
  contextTokens?: number;
}

/** The endpoint's models, or undefined where it keeps no list. */
export async function listModels(endpoint: Endpoint): Promise<ListedModel[] | undefined> {
  requireKey(endpoint);
  const protocol = await PROTOCOLS[endpoint.protocol].load();
  let body: Json | undefined;
  try {
    await exchange(endpoint, {
      send: (options) => protocol.listModels(options, endpoint),
      onEvent: (event) => (body = event),
      timeoutMs: LIST_TIMEOUT_MS,
    });
  } catch (error) {
    if (!(error instanceof ServerError)) throw error;
    // A key may be allowed to chat and not to list.
    if ([400, 403, 404, 405, 501].includes(error.status)) return undefined;
    throw classify(error, endpoint);
  }
  return listSchema
    .safeParse(body)
    .data?.map(({ id, ...windows }) => ({ name: id, contextTokens: Object.values(windows).find(Boolean) }));
}

/** The model to use where none is named. */
export async function onlyModel(endpoint: Endpoint): Promise<ListedModel> {
  const models = (await listModels(endpoint)) ?? [];
  if (models[0] && models.length === 1) return models[0];
  const listed = models.length > 0 ? `${models.length} models: ${namesOf(models)}` : 'no model';
  throw blocked(`${endpoint.url} lists ${listed}. Name one with model.name, PERDURE_MODEL or --model.`);
}

export function namesOf(models: readonly ListedModel[]): string {
  return oneLine(models.map(({ name }) => name).join(', '), 600);
}
