import { createHash, timingSafeEqual } from 'node:crypto';
import { BlockList, isIP } from 'node:net';
import type { Context, MiddlewareHandler } from 'hono';
import { HttpError } from './errors.js';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

export function isLoopback(host: string): boolean {
  const bare = host.replace(/^\[(.*)\]$/, '$1');
  const family = isIP(bare);
  return family ? LOOPBACK.check(bare, family === 4 ? 'ipv4' : 'ipv6') : bare === 'localhost';
}

export interface Admission {
  token: string | undefined;
  /** The origin of a web page that may call too. Its browser may send the token as a Basic password. */
  page?: string;
}

/** Lets in only whoever has the token or, with none set, a program on this machine. */
export function guard({ token, page }: Admission): MiddlewareHandler {
  const expected = token && hashOf(token);
  return (c, next) => {
    const { host, hostname } = new URL(c.req.url);
    if (expected && !timingSafeEqual(expected, hashOf(tokenOf(c, page !== undefined)))) {
      c.header('www-authenticate', page ? 'Basic realm="perdure"' : 'Bearer');
      throw new HttpError(401, 'The token is missing or wrong; send the header Authorization: Bearer TOKEN');
    }
    // DNS rebinding: a web page can point its own host name at 127.0.0.1, and would pass the origin check.
    if (!expected && !isLoopback(hostname)) {
      throw new HttpError(
        403,
        `With no token this server answers only to localhost, not ${host}; set PERDURE_API_TOKEN`,
      );
    }
    const origin = c.req.header('origin');
    if (origin !== undefined && ![page, `http://${host}`, `https://${host}`].includes(origin)) {
      throw new HttpError(
        403,
        `A page from ${origin} may not call this server; call it from a program or a back end`,
      );
    }
    return next();
  };
}

function tokenOf(c: Context, asPassword: boolean): string {
  const [, scheme = '', value = ''] = /^(\w+) +(\S+)$/.exec(c.req.header('authorization') ?? '') ?? [];
  if (scheme.toLowerCase() === 'bearer') return value;
  if (scheme.toLowerCase() !== 'basic' || !asPassword) return '';
  const pair = Buffer.from(value, 'base64').toString();
  return pair.slice(pair.indexOf(':') + 1);
}

/** Hashes have one length, so comparing them tells nothing of the token's. */
function hashOf(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}
