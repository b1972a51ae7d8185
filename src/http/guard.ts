import type { Context } from 'hono';
import { explain } from '../core/errors.js';
import { type Authenticate, type Caller, callerSchema } from './caller.js';
import { HttpError } from './errors.js';

/** Who sent the request. `page` is the one other origin whose web pages may have sent it. */
export async function admit(c: Context, authenticate: Authenticate, page?: string): Promise<Caller> {
  const given = await authenticate(c.req.raw);
  if (!given) {
    c.header('www-authenticate', page ? 'Basic realm="perdure"' : 'Bearer');
    throw new HttpError(401, 'The token is missing or wrong; send the header Authorization: Bearer TOKEN');
  }
  const caller = callerSchema.safeParse(given);
  if (!caller.success) throw new Error(`authenticate gave a bad caller: ${explain(caller.error)}`);
  // As from `tenant: user.company`, for a user who has none.
  if ('tenant' in given && given.tenant === undefined)
    throw new Error(
      'authenticate gave an undefined tenant; leave the key out for a caller who may see every tenant',
    );

  const { host } = new URL(c.req.url);
  const origin = c.req.header('origin');
  // Behind a proxy that rewrites `Host`, only the browser knows that the page is our own.
  const isOwn = origin === undefined || c.req.header('sec-fetch-site') === 'same-origin';
  if (!isOwn && ![page, `http://${host}`, `https://${host}`].includes(origin)) {
    throw new HttpError(
      403,
      `A page from ${origin} may not call this server; call it from a program or a back end`,
    );
  }
  return caller.data;
}
