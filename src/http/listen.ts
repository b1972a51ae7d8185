import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { messageOf, UsageError } from '../core/errors.js';
import type { Handler } from './app.js';
import { isLoopback } from './tokens.js';

/** Longer than a load balancer's usual minute, so that it never reuses a connection that we are closing. */
const IDLE_CONNECTION_MS = 75_000;
const CLOSE_GRACE_MS = 2000;

interface Listener {
  url: string;
  /** Until this is called, every request gets a 503. */
  open(handler: Handler): void;
  close(): Promise<void>;
}

export async function listen(options: { host: string; port: number; guarded: boolean }): Promise<Listener> {
  const { host, port, guarded } = options;
  const bare = host.replace(/^\[(.*)\]$/, '$1');
  // Resolve the name first, since any name can point at a public address.
  const found = bare ? await lookup(bare).catch(() => undefined) : undefined;
  if (!found)
    throw new UsageError(`--host "${host}" is no address of this machine; try 127.0.0.1 or 0.0.0.0`);
  if (!guarded && !isLoopback(found.address)) {
    throw new UsageError(
      `Other machines can reach ${host}, so it needs a token; set PERDURE_API_TOKEN, or listen on 127.0.0.1`,
    );
  }

  let handler: Handler | undefined;
  const starting = (): Response =>
    Response.json(
      { error: 'The server is starting; try again shortly', code: 'unavailable' },
      { status: 503 },
    );
  const handle = getRequestListener((request) => handler?.(request) ?? starting(), {
    overrideGlobalObjects: false,
  });
  const server = createServer(
    { keepAliveTimeout: IDLE_CONNECTION_MS },
    (...exchange) => void handle(...exchange),
  );
  await once(server.listen({ host: found.address, port }), 'listening').catch(
    (error: NodeJS.ErrnoException) => {
      const cause = error.code === 'EADDRINUSE' ? 'another program has it' : messageOf(error);
      throw new UsageError(
        `Cannot listen on port ${port} of ${host} (${cause}); choose another --port or --host`,
      );
    },
  );

  const bound = server.address() as AddressInfo;
  return {
    url: `http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`,
    open: (opened) => void (handler = opened),
    async close() {
      const sweep = setInterval(() => server.closeIdleConnections(), 50);
      const cut = setTimeout(() => server.closeAllConnections(), CLOSE_GRACE_MS);
      await once(server.close(), 'close');
      clearInterval(sweep);
      clearTimeout(cut);
    },
  };
}
