import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { runTool } from '../../activities/tools/run-tool.js';
import { OutcomeUnknown } from '../../src/index.js';
import { contextIn } from './calling.js';

const statusOf = async (run, effect = 'unsafe') =>
  (await runTool({ name: 'pay', description: 'Pay', effect, run }, {}, contextIn())).status;

async function bank(handle) {
  const server = createServer(handle).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return { server, url: `http://127.0.0.1:${server.address().port}` };
}

const CLIENTS = {
  fetch: async (url) => (await fetch(url, { method: 'POST' })).text(),
  'node:http': async (url) => (await once(request(url, { method: 'POST' }).end(), 'response'))[0].toArray(),
  'a wrapper': (url) =>
    CLIENTS.fetch(url).catch((cause) => Promise.reject(new Error('Payment failed', { cause }))),
};

test.each(Object.entries(CLIENTS))(
  'with %s, a dropped connection is unknown and a refused one an error',
  async (_name, post) => {
    const dropping = await bank(({ socket }) => socket.destroy());
    const cutting = await bank(({ socket }, response) => response.write('paid', () => socket.destroy()));
    expect(await statusOf(() => post(dropping.url))).toBe('unknown');
    expect(await statusOf(() => post(cutting.url))).toBe('unknown');
    expect(await statusOf(() => post(dropping.url), 'read')).toBe('error');
    await once(dropping.server.close(), 'close');
    expect(await statusOf(() => post(dropping.url))).toBe('error');
  },
);

test('a tool that stops waiting for an answer, or says that it lost track, has an unknown outcome', async () => {
  const { url } = await bank(() => {});
  expect(await statusOf(() => fetch(url, { signal: AbortSignal.timeout(50) }))).toBe('unknown');
  expect(await statusOf(() => Promise.reject(new OutcomeUnknown('no receipt')))).toBe('unknown');
});
