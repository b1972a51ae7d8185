import { once } from 'node:events';
import { join } from 'node:path';
import { serve } from '@hono/node-server';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { expect, onTestFinished, test } from 'vitest';
import { connectMcp } from '../../activities/tools/mcp/index.js';
import { capableCaller } from './calling.js';
import { harbour } from './modern-mcp-server.mjs';

async function connect(config) {
  const box = await connectMcp('harbour', config, { dir: import.meta.dirname, env: {}, taken: new Set() });
  onTestFinished(() => box.close!());
  return capableCaller(box.tools, '');
}

async function listening(fetch) {
  const server = serve({ fetch, hostname: '127.0.0.1', port: 0, overrideGlobalObjects: false });
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return { url: `http://127.0.0.1:${server.address().port}/mcp` };
}

const overHttp = (legacy) => listening((request) => createMcpHandler(harbour, { legacy }).fetch(request));

test.each([
  [
    'only the 2026 revision, over stdio',
    () => ({ command: process.execPath, args: [join(import.meta.dirname, 'modern-mcp-server.mjs')] }),
  ],
  ['only the 2026 revision, over HTTP', () => overHttp('reject')],
  ['both revisions, over HTTP', () => overHttp('stateless')],
])('a server that speaks %s works, and its progress keeps a slow call alive', async (_name, config) => {
  const call = await connect({ ...(await config()), timeout: 2 });
  expect(await call('book', { port: 'Oban' })).toMatchObject({ status: 'ok', content: 'booked at Oban' });
  expect(
    await Promise.all([call('survey', { quiet: false }), call('survey', { quiet: true })]),
  ).toMatchObject([
    { status: 'ok', content: 'surveyed' },
    { status: 'unknown', content: 'survey timed out after 2.0s' },
  ]);
});

test.each(['reject', 'stateless'])(
  'a long id keeps its digits over HTTP (older clients: %s)',
  async (legacy) => {
    const { url } = await listening(async (request) => {
      const response = await createMcpHandler(harbour, { legacy }).fetch(request);
      const body = (await response.text()).replace(
        '"content":',
        '"structuredContent":{"id":1234567890123456789},$&',
      );
      return new Response(body || null, {
        status: response.status,
        headers: { 'content-type': response.headers.get('content-type') },
      });
    });
    const call = await connect({ url });
    expect((await call('book', { port: 'Oban' })).content).toBe(
      'booked at Oban\n{"id":"1234567890123456789"}',
    );
  },
);
