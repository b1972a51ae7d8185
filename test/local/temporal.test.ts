import { execFileSync, spawn } from 'node:child_process';
import { mkdir, readFile, readdir, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { expect, onTestFinished, test, vi } from 'vitest';
import { findTemporalBinary } from '../../src/local/temporal/binary.js';
import { ensureTemporal, stopTemporal } from '../../src/local/temporal/server.js';
import { scratch, startHub } from './support.js';

async function freshHome(more = {}) {
  const home = join(await scratch(), 'my home');
  const options = { env: { ...process.env, PERDURE_HOME: home, ...more } };
  onTestFinished(() => stopTemporal(options));
  return { home, options };
}

async function connect({ address }) {
  const connection = await Connection.connect({ address });
  onTestFinished(() => connection.close());
  return new Client({ connection });
}

test('commands share one prepared server, whose runs outlive kill -9', async () => {
  const { home, options } = await freshHome({ PERDURE_CODEC_ENDPOINT: 'http://127.0.0.1:8081/codec' });
  await mkdir(home, { mode: 0o755 });
  const [server, twin] = await Promise.all([ensureTemporal(options), ensureTemporal(options)]);
  expect(twin).toEqual(server);
  expect(await ensureTemporal(options)).toEqual(server);
  expect((await stat(home)).mode & 0o777).toBe(0o700);

  const client = await connect(server);
  const searchAttributes = { PerdureAgent: ['me'], PerdureTokens: [3], PerdureUsd: [0.5] };
  await client.workflow.start('run', { workflowId: 'kept', taskQueue: 'nobody', searchAttributes });
  const { config } = await client.workflowService.describeNamespace({ namespace: 'default' });
  expect(Number(config.workflowExecutionRetentionTtl.seconds) / 86_400).toBe(3650);
  const settings = await (await fetch(`${server.uiUrl}/api/v1/settings`)).json();
  expect(settings.Codec.Endpoint).toBe('http://127.0.0.1:8081/codec');

  process.kill(server.pid, 'SIGKILL');
  const restarted = await ensureTemporal(options);
  expect(restarted.pid).not.toBe(server.pid);
  const kept = await (await connect(restarted)).workflow.getHandle('kept').describe();
  expect(kept.searchAttributes).toMatchObject(searchAttributes);

  expect(await stopTemporal(options)).toBe(true);
  expect(await stopTemporal(options)).toBe(false);
}, 120_000);

test('after a reboot in the first start, it keeps its ports and leaves the new owner of its pid alone', async () => {
  const home = await scratch();
  const options = { env: { ...process.env, PERDURE_HOME: home } };
  const stranger = spawn(process.execPath, ['-e', 'process.stdin.resume()']);
  onTestFinished(() => void stranger.kill());
  onTestFinished(() => stopTemporal(options));
  // Below the ports that the system hands out, so that no other test takes them meanwhile.
  const port = 20_000 + (process.pid % 5000) * 2;
  const info = { port, uiPort: port + 1, newDatabase: true };
  await writeFile(
    join(home, 'temporal.json'),
    JSON.stringify({ pid: stranger.pid, identity: 'old', ready: false, info }),
  );
  await writeFile(join(home, 'temporal.db'), 'half a schema');

  expect(await stopTemporal(options)).toBe(false);
  expect(await ensureTemporal(options)).toMatchObject({
    address: `127.0.0.1:${port}`,
    uiUrl: `http://127.0.0.1:${port + 1}`,
  });
  expect([stranger.exitCode, stranger.signalCode]).toEqual([null, null]);
});

test('a damaged database is named in one line and left as it is', async () => {
  const home = await scratch();
  await writeFile(join(home, 'temporal.db'), 'not a database');
  const starting = ensureTemporal({ env: { ...process.env, PERDURE_HOME: home } });
  await expect(starting).rejects.toThrow(/^The Temporal server did not start: .*temporal\.log\)$/);
  expect(await readFile(join(home, 'temporal.db'), 'utf8')).toBe('not a database');
});

test('the named binary comes before PATH, and must be a Temporal CLI', async () => {
  const PATH = await scratch();
  await writeFile(join(PATH, 'temporal'), '#!/bin/sh\n', { mode: 0o755 });
  expect(await findTemporalBinary({ env: { PATH } })).toBe(join(PATH, 'temporal'));
  await expect(findTemporalBinary({ env: { PATH, PERDURE_TEMPORAL_BIN: PATH } })).rejects.toThrow(
    'is not a program',
  );
  const { options } = await freshHome({ PATH, PERDURE_TEMPORAL_BIN: '' });
  await expect(ensureTemporal(options)).rejects.toThrow('not a working Temporal CLI');
});

test('the CLI is fetched once, and a failure names each source and leaves nothing', async () => {
  const folder = await scratch();
  await writeFile(join(folder, 'temporal'), 'the program', { mode: 0o755 });
  const files = { '/cli.tar.gz': execFileSync('tar', ['-czf', '-', 'temporal'], { cwd: folder }) };
  const hub = await startHub(files);
  const realFetch = fetch;
  vi.stubGlobal('fetch', (url, init) => realFetch(url.startsWith(hub.url) ? url : `${hub.url}/lookup`, init));
  onTestFinished(() => vi.unstubAllGlobals());
  const options = { env: { XDG_CACHE_HOME: folder } };
  await expect(findTemporalBinary(options)).rejects.toThrow(
    /HTTP 403; conda-forge: no micromamba.*Install it/,
  );
  expect(await readdir(join(folder, 'perdure'))).toEqual([]);

  files['/lookup'] = Buffer.from(
    JSON.stringify({ archiveUrl: `${hub.url}/cli.tar.gz`, fileToExtract: 'temporal' }),
  );
  const [binary] = await Promise.all([findTemporalBinary(options), findTemporalBinary(options)]);
  expect(await readFile(binary, 'utf8')).toBe('the program');
  expect(hub.requests.filter(({ path }) => path === '/cli.tar.gz')).toHaveLength(1);
});
