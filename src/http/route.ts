import type { HttpBindings } from '@hono/node-server';
import type { Context } from 'hono';
import type { z } from 'zod';
import { decodeFile } from '../host/encoding.js';
import { messageOf, parseInput } from '../core/errors.js';
import { nestsTooDeep } from '../core/json.js';
import { HttpError } from './errors.js';

const MB = 1024 * 1024;
const BODY_LIMIT_MB = 2;
const DEEPEST = 64;

/** One route, from which both the server and its OpenAPI document are made. */
export interface Route<Body = unknown, Query = unknown> {
  method: 'GET' | 'POST';
  /** With `:name` for a parameter. */
  path: string;
  operationId: string;
  summary: string;
  /** `open` needs no token; `ui` is also for pages of the Temporal UI. */
  access?: 'open' | 'ui';
  body?: z.ZodType<Body>;
  bodyLimitMb?: number;
  query?: z.ZodType<Query>;
  /** The request headers that it heeds, and what for. */
  headers?: Record<string, string>;
  /** `text` is a media type, and `each` the data of an event in a stream. */
  replies: Record<number, { description: string; json?: z.ZodType; text?: string; each?: z.ZodType }>;
  handle(c: Context, input: { body: Body; query: Query }): Response | Promise<Response>;
}

/** Only adds types: `handle` gets what the schemas give. */
export function route<Body, Query>(definition: Route<Body, Query>): Route {
  return definition;
}

export async function answer(one: Route, c: Context): Promise<Response> {
  const query = one.query && parseInput(one.query, c.req.query(), 'Bad query');
  const body =
    one.body && parseInput(one.body, await readJson(c, one.bodyLimitMb ?? BODY_LIMIT_MB), 'Bad body');
  return one.handle(c, { body, query });
}

/** No body at all counts as `{}`. */
async function readJson(c: Context, limitMb: number): Promise<unknown> {
  const type = c.req.header('content-type');
  const notJson = (): HttpError =>
    new HttpError(415, 'The body must be JSON; send Content-Type: application/json');
  // Browsers post forms across origins with no preflight, but never JSON.
  if (type !== undefined && !/^application\/json\s*(;|$)/i.test(type)) throw notJson();
  if ((c.req.header('content-encoding') ?? 'identity') !== 'identity')
    throw new HttpError(415, 'The body is compressed; send it without Content-Encoding');
  const bytes = await readBytes(c, limitMb);
  if (bytes.length === 0) return {};
  if (type === undefined) throw notJson();
  let value: unknown;
  try {
    value = JSON.parse(decodeFile(bytes));
  } catch (error) {
    throw new HttpError(400, `The body is not JSON: ${messageOf(error)}`);
  }
  if (nestsTooDeep(value, DEEPEST))
    throw new HttpError(400, `The body nests more than ${DEEPEST} deep; flatten it`);
  return value;
}

/** The rest of a refused body is read and dropped, so that the caller gets the answer and not a reset. */
function readBytes(c: Context, limitMb: number): Promise<Buffer> {
  const { incoming } = c.env as HttpBindings;
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const fits = (bytes: number): boolean => bytes <= limitMb * MB;
    const refuse = (): void =>
      reject(new HttpError(413, `The body is above the limit of ${limitMb} MB; send less`));
    if (!fits(Number(c.req.header('content-length') ?? 0))) return refuse();
    incoming
      .on('data', (chunk: Buffer) => (fits((size += chunk.length)) ? chunks.push(chunk) : refuse()))
      .on('end', () => resolve(Buffer.concat(chunks)))
      .on('error', () => reject(new HttpError(400, 'The body was cut short; send it again')));
  });
}
