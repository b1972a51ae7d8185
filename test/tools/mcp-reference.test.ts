import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connectMcp } from '../../activities/tools/mcp/index.js';
import { OutcomeUnknown } from '../../src/core/tools.js';
import { caller, folderWith } from './calling.js';
import { expectEnded, pidIn } from './processes.js';

const SERVER = resolve('node_modules/@modelcontextprotocol/server-everything/dist/index.js');
const SLOW = 'trigger-long-running-operation';
const env = { PATH: process.env.PATH, MODEL_KEY: 'sk-secret', PORT_NAME: 'Brest' };

/** Keeps the server on loopback, and reports its port and each slow call once its reply has begun. */
const SPY = `import { Server } from 'node:http';
const { listen } = Server.prototype;
Server.prototype.listen = function (port) {
  this.on('request', (request, response) => {
    if (request.headers['content-length'] > 1000) setTimeout(() => process.send('called'), 100);
  });
  return listen.call(this, Number(port), '127.0.0.1', () => process.send(this.address().port));
};`;

async function connect(config: object, dir = folderWith()) {
  const box = await connectMcp('everything', config, { dir, env, taken: new Set() });
  onTestFinished(() => box.close!());
  return { ...box, call: caller(box.tools) };
}

async function serve(wanted = 0) {
  const args = ['--import', `data:text/javascript,${encodeURIComponent(SPY)}`, SERVER, 'streamableHttp'];
  const child = spawn(process.execPath, args, {
    env: { PORT: String(wanted) },
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  const exited = once(child, 'exit');
  const kill = async () => {
    child.kill('SIGKILL');
    await exited;
  };
  onTestFinished(kill);
  const [port] = await once(child, 'message');
  return { child, port, kill };
}

test('the reference server works over stdio and survives being killed', async () => {
  const dir = folderWith();
  const args = ['-c', 'echo $$ > pid; exec "$@"', 'sh', process.execPath, SERVER];
  const box = await connect(
    { command: 'sh', args, env: { HARBOUR: 'at ${PORT_NAME}' }, effects: { echo: 'unsafe' } },
    dir,
  );
  const { call } = box;
  expect(box.tools.find(({ name }) => name === 'get-sum')).toMatchObject({ effect: 'read' });
  expect(await call('get-sum', { a: 2, b: 3 })).toContain('5');
  expect(await call('get-tiny-image')).toMatch(/\[Picture \(PNG, \d+ x \d+\), id \w{8}\]/);
  const variables = await call('get-env');
  expect(JSON.parse(variables).HARBOUR).toBe('at Brest');
  expect(variables).not.toContain('sk-secret');
  await expect(call(SLOW, { duration: 100 }, AbortSignal.timeout(20))).rejects.toThrow(/abort/);

  const first = await pidIn(join(dir, 'pid'));
  process.kill(first, 'SIGKILL');
  const [echo, sum] = await Promise.all([call('echo', { message: 'back' }), call('get-sum', { a: 3, b: 4 })]);
  expect(echo + sum).toMatch(/back.*7/);

  const second = await pidIn(join(dir, 'pid'));
  expect(second).not.toBe(first);
  await box.close!();
  await expectEnded(second);
});

test('the reference server works over HTTP and survives being killed', async () => {
  const first = await serve();
  const url = `http://127.0.0.1:${first.port}/mcp`;
  const { call } = await connect({ url, effects: { [SLOW]: 'unsafe', echo: 'unsafe' } });
  const other = await connect({ url });
  expect(await call('echo', { message: 'one' })).toContain('one');

  const cut = call(SLOW, { duration: 100, padding: 'x'.repeat(1000) }).catch((error) => error);
  await once(first.child, 'message');
  await first.kill();
  expect(await cut).toBeInstanceOf(OutcomeUnknown);
  await expect(call('echo', { message: 'down' })).rejects.toThrow(
    /cannot be used.*ECONNREFUSED.*Check that 127/,
  );

  await serve(first.port);
  expect(await call('echo', { message: 'two' })).toContain('two');
  expect(await other.call('echo', { message: 'three' })).toContain('three');
});

test('headers are expanded, and a refusal names the remedy but not the key', async () => {
  const server = createServer(({ headers }, response) => {
    response.writeHead(401).end(`no to ${headers.authorization} at ${String(headers['x-port'])}`);
  }).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  await expect(
    connect({ url, apiKeyEnv: 'MODEL_KEY', headers: { 'X-Port': '${PORT_NAME}' } }),
  ).rejects.toThrow(/HTTP 401.*no to Bearer \[MODEL_KEY\] at Brest. Check its apiKeyEnv/);
});
