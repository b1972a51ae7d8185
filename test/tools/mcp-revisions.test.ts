import { once } from 'node:events';
import { join } from 'node:path';
import { serve } from '@hono/node-server';
import { createMcpHandler, Server } from '@modelcontextprotocol/server';
import { expect, onTestFinished, test } from 'vitest';
import { connectMcp } from '../../activities/tools/mcp/index.js';
import { capableCaller } from './calling.js';
import { harbour } from './modern-mcp-server.mjs';

async function open(config) {
  const box = await connectMcp('harbour', config, { dir: import.meta.dirname, env: {}, taken: new Set() });
  onTestFinished(() => box.close!());
  return box;
}

const connect = async (config) => capableCaller((await open(config)).tools, '');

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

/** A server with `book` on its first page, whose cursor is the empty string, and `survey` on the page after it. */
const paged = (legacy) =>
  listening((request) =>
    createMcpHandler(
      () => {
        const server = new Server({ name: 'paged', version: '1' }, { capabilities: { tools: {} } });
        const page = (name) => ({ tools: [{ name, inputSchema: { type: 'object' } }] });
        server.setRequestHandler('tools/list', ({ params }) =>
          params?.cursor === '' ? page('survey') : { ...page('book'), nextCursor: '' },
        );
        return server;
      },
      { legacy },
    ).fetch(request),
  );

test.each([
  ['leads to the next page in the 2026 revision', 'reject', ['book', 'survey']],
  ['ends the list in the earlier revisions', 'stateless', ['book']],
])('an empty cursor %s', async (_name, legacy, names) => {
  expect((await open(await paged(legacy))).tools.map(({ name }) => name)).toEqual(names);
});

const METADATA = 'resource_metadata="http://127.0.0.1/.well-known/oauth-protected-resource"';
const refusal = (status, challenge) =>
  new Response('No', { status, headers: { 'www-authenticate': challenge } });

test.each([
  [401, `Bearer ${METADATA}`, /HTTP 401.*It asks for OAuth.*apiKeyEnv/],
  [401, 'Bearer realm="OAuth", error="invalid_token"', /HTTP 401.*It asks for OAuth/],
  [403, 'Bearer error="insufficient_scope", scope="berths:write"', /berths:write.*It asks for OAuth/],
  [401, 'Bearer realm="harbour"', /HTTP 401.*Check its apiKeyEnv or headers$/],
])('a %i with the challenge %s gets its own remedy', async (status, challenge, message) => {
  await expect(open(await listening(() => refusal(status, challenge)))).rejects.toThrow(message);
});

test.each([
  [401, `Bearer ${METADATA}`],
  [403, 'Bearer error="insufficient_scope", scope="berths:write"'],
])(
  'a call that is refused with a %i for want of OAuth says so, and has no unknown outcome',
  async (status, challenge) => {
    const call = await connect(
      await listening(async (request) =>
        (await request.clone().text()).includes('"tools/call"')
          ? refusal(status, challenge)
          : createMcpHandler(harbour, { legacy: 'stateless' }).fetch(request),
      ),
    );
    expect(await call('book', { port: 'Oban' })).toMatchObject({
      status: 'error',
      content: expect.stringContaining('It asks for OAuth'),
    });
  },
);
