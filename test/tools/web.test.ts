import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { webFault, webTools } from '../../activities/tools/web/index.js';
import { caller } from './calling.js';

const env = { BRAVE_API_KEY: 'brave-secret', TAVILY_API_KEY: 'tavily-secret\n' };
const query = 'tides & "ports" é';
const results = [{ title: 'Tides & ports', url: 'https://example.org/?a=1&b=2', snippet: "It's high" }];
const hit = { title: 'Tides & ports', url: results[0]!.url, content: "It's\n high" };

/** A search tool aimed at a loopback server that gives one reply. */
async function service(provider: any, status: number, body: unknown, address = (origin: string) => origin) {
  const seen: any[] = [];
  const server = createServer(async (request, response) => {
    const { pathname: path, searchParams } = new URL(request.url!, 'http://localhost');
    const { method, headers } = request;
    seen.push({ method, headers, path, params: Object.fromEntries(searchParams), body: await text(request) });
    response
      .writeHead(status, { location: '/moved' })
      .end(typeof body === 'string' ? body : JSON.stringify(body));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const stop = () => server.close().closeAllConnections();
  onTestFinished(stop);
  const url = address(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  const call = caller(webTools({ provider, url }, env));
  return { seen, stop, search: (more = {}) => call('web_search', { query, ...more }) };
}

test('SearXNG, under a prefix and behind a login', async () => {
  const address = (origin: string) => `${origin.replace('//', '//me:p%40ss@')}/searx/`;
  const { seen, search } = await service('searxng', 200, { results: [hit, hit] }, address);
  expect(await search({ max_results: 1 })).toEqual({ results });
  expect(seen).toMatchObject([
    {
      path: '/searx/search',
      params: { q: query, format: 'json' },
      headers: { authorization: `Basic ${btoa('me:p@ss')}` },
    },
  ]);
});

test('Brave', async () => {
  const found = { title: 'Tides &amp; ports', url: hit.url, description: 'It&#x27;s <strong>high</strong>' };
  const { seen, search } = await service('brave', 200, { web: { results: [found] } });
  expect(await search({ max_results: 50 })).toEqual({ results });
  expect(seen).toMatchObject([
    {
      path: '/res/v1/web/search',
      params: { q: query, count: '20' },
      headers: { 'x-subscription-token': 'brave-secret' },
    },
  ]);
});

test('Tavily', async () => {
  const { seen, search } = await service('tavily', 200, { results: [hit] });
  expect(await search()).toEqual({ results });
  const body = JSON.stringify({ query, max_results: 5 });
  expect(seen).toMatchObject([
    { method: 'POST', path: '/search', body, headers: { authorization: 'Bearer tavily-secret' } },
  ]);
});

test('DuckDuckGo is the default; its redirects and advertisements are dropped', async () => {
  const page = `<div class="result result--ad"><a class="result__a" href="https://example.com/">Buy</a>
    <a class="result__snippet">Now</a></div>
    <div class="result"><h2><a href="//duckduckgo.com/l/?uddg=${encodeURIComponent(hit.url)}&amp;rut=1"
    class="result__a">Tides &amp; <b>ports</b></a></h2><img src="icon"><a class="result__url">example.org</a>
    <a class="result__snippet">It&#x27;s <b>high</b></a></div>`;
  const { seen, search } = await service(undefined, 200, page);
  expect(await search()).toEqual({ results });
  expect(seen).toMatchObject([{ path: '/html/', params: { q: query } }]);
});

test.each([
  ['searxng', { results: [], unresponsive_engines: [] }],
  ['brave', { type: 'search' }],
  ['tavily', { results: [] }],
  ['duckduckgo', '<div class="no-results">No results.</div>'],
])('%s may find nothing', async (provider, body) => {
  expect(await (await service(provider, 200, body)).search()).toEqual({ results: [] });
});

test.each([
  ['searxng', 403, /JSON format is off/, 'Forbidden'],
  [
    'searxng',
    200,
    /engines did not answer.*timeout/,
    { results: [], unresponsive_engines: [['bing', 'timeout']] },
  ],
  ['searxng', 200, /not a list of results/, '<html>Sign in</html>'],
  ['searxng', 200, /over 2 MB/, 'x'.repeat(3_000_000)],
  ['brave', 200, /not a list of results/, { error: 'down' }],
  ['brave', 401, /\(bad \[key\]\).*check BRAVE_API_KEY/, { error: { detail: 'bad brave-secret' } }],
  ['brave', 302, /HTTP 302/, ''],
  ['brave', 503, /HTTP 503: try later/, ''],
  ['tavily', 432, /plan limit.*will not help/, { detail: { error: 'plan limit' } }],
  ['duckduckgo', 202, /blocking/, '<html></html>'],
  ['duckduckgo', 200, /no result list/, '<form class="challenge"></form>'],
])('%s answering %d is an error: %s', async (provider, status, message, body) => {
  const { seen, search } = await service(provider, status, body);
  await expect(search()).rejects.toThrow(message);
  expect(seen).toHaveLength(1);
});

test('an outage is an error', async () => {
  const { stop, search } = await service('searxng', 200, {});
  stop();
  await expect(search()).rejects.toThrow(/cannot reach 127.0.0.1/);
});

test('long results fit', async () => {
  const long = { title: 'x'.repeat(9000), url: hit.url + 'x'.repeat(1900), content: 'x'.repeat(9000) };
  const { search } = await service('searxng', 200, { results: Array(30).fill(long) });
  expect((await search({ max_results: 20 })).results.length).toBeGreaterThan(5);
});

test('a missing key or address is found without a search', () => {
  expect(webFault({}, {})).toBeUndefined();
  expect(webFault({ provider: 'brave' }, env)).toBeUndefined();
  expect(webFault({ provider: 'brave', apiKeyEnv: 'OTHER' }, env)).toMatch(/set OTHER/);
  expect(webFault({ provider: 'tavily' }, {})).toMatch(/set TAVILY_API_KEY/);
  expect(webFault({ provider: 'searxng' }, {})).toMatch(/tools.web.url/);
});
