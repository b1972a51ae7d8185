import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { connect as dial, createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { cli, folder, perdure, scripted, unique, until } from '../support/harness.js';
import { daemon, eventsIn, obedient } from './support.js';

const TOOLS = `
import { existsSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
export default [{ name: 'slow', description: 'Waits for a file', async run() {
  writeFileSync('began', '');
  while (!existsSync('go')) await sleep(20);
  return 'finished';
} }];`;

async function project(...names) {
  const model = await scripted(obedient);
  const agent = (name) => ({
    name,
    memory: false,
    model: {
      baseUrl: model.url,
      name: 'scripted',
      apiKeyEnv: 'MODEL_KEY',
      price: { input: 1000, output: 2000 },
    },
    tools: { math: true, modules: ['./tools.mjs'] },
  });
  const files = Object.fromEntries(names.map((name) => [`${name}.json`, agent(name)]));
  return { model, cwd: folder({ ...files, 'tools.mjs': TOOLS, '.env': 'MODEL_KEY=sk-hush-hush' }) };
}

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return server.address().port;
}

test('a worker serves two agents, with metrics by agent and logs that quote nobody', async () => {
  const [a, b] = [unique('a'), unique('b')];
  const { cwd } = await project(a, b);
  const { api, logs, process } = await daemon(['worker', `${a}.json`, `${b}.json`], { cwd });
  expect((await api.get('/healthz')).body).toEqual({
    status: 'ok',
    worker: 'running',
    temporal: 'connected',
  });
  expect((await api.get('/runs')).status).toBe(404);

  const run = async (agent, task) => perdure.wait(await perdure.start({ agent, task }));
  const [sum, invented, refused] = await Promise.all([
    run(a, 'call evaluate_expression {"expression":"271828+1"}'),
    run(b, 'call confidential_name'),
    run(b, 'refuse 401'),
  ]);
  expect([sum.status, invented.status, refused.status]).toEqual(['completed', 'completed', 'blocked']);
  await until(async () =>
    (await api.get('/metrics')).text.includes(`perdure_open_runs{agent="${b}",status="blocked"} 1`),
  );
  await perdure.cancel(refused.id);
  await perdure.result(refused.id);

  const { text } = await api.get('/metrics');
  expect(text.split('\n')).toEqual(
    expect.arrayContaining([
      `perdure_steps_total{agent="${a}",kind="model",status="ok"} 2`,
      `perdure_steps_total{agent="${a}",kind="tool",status="ok"} 1`,
      `perdure_steps_total{agent="${b}",kind="tool",status="error"} 1`,
      `perdure_step_duration_seconds_count{agent="${a}",kind="model"} 2`,
      `perdure_tokens_total{agent="${a}",role="main",type="input"} 200`,
      `perdure_tokens_total{agent="${a}",role="main",type="output"} 20`,
      `perdure_cost_usd_total{agent="${a}",role="main"} ${sum.usage.usd}`,
      `perdure_failed_attempts_total{agent="${b}",kind="model",fault="blocked"} 1`,
      `perdure_runs_total{agent="${a}",strategy="tool-loop",status="completed",stop_reason="answered"} 1`,
      `perdure_runs_total{agent="${b}",strategy="tool-loop",status="cancelled",stop_reason=""} 1`,
    ]),
  );

  process.child.kill('SIGTERM');
  const { code, stderr } = await process;
  expect(code).toBe(0);
  expect(logs().filter(({ run }) => run === sum.id)).toMatchObject([
    { msg: 'step', agent: a, step: 1, kind: 'model', usage: { inputTokens: 100 } },
    { msg: 'step', step: 2, kind: 'tool', tool: 'evaluate_expression' },
    { msg: 'step', step: 3, kind: 'model' },
    { msg: 'run ended', status: 'completed' },
  ]);
  expect(stderr + text).not.toMatch(/\b27182[89]\b|confidential_name|refuse 401|sk-hush/);
});

test('SIGTERM lets a step finish and takes no other; the command line then resumes and forks the run', async () => {
  const name = unique('agent');
  const { cwd, model } = await project(name);
  const { api, process } = await daemon(['serve', `${name}.json`], { cwd });
  const messages = [{ role: 'user', content: 'call slow' }];
  const chat = await api.open('POST', '/v1/chat/completions', {
    body: { model: name, messages, stream: true },
  });
  const id = chat.headers['x-perdure-run-id'];
  const events = await api.open('GET', `/runs/${id}/events`);
  await until(() => existsSync(join(cwd, 'began')));

  process.child.kill('SIGTERM');
  await until(async () => (await api.get('/healthz')).status === 503);
  expect((await api.get('/healthz')).body.worker).toBe('stopping');
  expect((await api.post('/runs', { task: 'say no' })).status).toBe(503);
  const unstarted = await api.post('/v1/chat/completions', { model: name, messages });
  expect([unstarted.status, unstarted.headers['x-should-retry']]).toEqual([503, undefined]);
  writeFileSync(join(cwd, 'go'), '');
  expect((await process).code).toBe(0);
  await Promise.all([chat.ended, events.ended]);
  expect(JSON.parse(eventsIn(chat.text).at(-1).data).error.message).toContain(`run ${id} goes on`);
  expect(eventsIn(events.text).map(({ event }) => event)).not.toContain('end');
  expect(model.requests).toHaveLength(1);
  expect((await perdure.inspect(id)).steps[1]).toMatchObject({
    status: 'ok',
    result: 'finished',
    attempts: 1,
  });

  // From another folder, with no agent file named.
  expect(await cli(['resume', id])).toMatchObject({ code: 0, stdout: 'Got finished\n' });
  expect(await cli(['fork', id, '--at', '3'])).toMatchObject({ code: 0, stdout: 'Got finished\n' });
});

test('with no file it serves the default agent, and its health follows the connection to Temporal', async () => {
  const sockets = [];
  let cut = false;
  const relay = createTcpServer((near) => {
    if (cut) return near.destroy();
    const far = dial(Number(perdure.server.address.split(':')[1]), '127.0.0.1');
    sockets.push(...[near, far].map((socket) => socket.on('error', () => {})));
    near.pipe(far).pipe(near);
  });
  const env = {
    TEMPORAL_ADDRESS: `127.0.0.1:${await listening(relay)}`,
    OPENAI_BASE_URL: (await scripted(obedient)).url,
  };
  const { api } = await daemon(['serve'], { env, cwd: folder() });
  expect((await api.get('/v1/models')).body.data).toMatchObject([{ id: 'default' }]);
  expect((await api.get('/healthz')).status).toBe(200);

  cut = true;
  sockets.forEach((socket) => socket.destroy());
  await until(async () => (await api.get('/healthz')).body.temporal === 'unreachable');
  cut = false;
  await until(async () => (await api.get('/healthz')).status === 200);
});

test('a set-up that cannot be served is refused with its cause', async () => {
  const cwd = folder({ 'a.json': { name: 'twin' }, 'b.json': { name: 'twin' }, 'memory.json': {} });
  const taken = String(await listening(createTcpServer()));
  for (const [args, cause] of [
    [['serve', '--host', '0.0.0.0', '--port', '0'], 'set PERDURE_API_TOKEN'],
    [['serve', '--port', taken], 'another program has it'],
    [['serve', '--port', '70000'], 'from 0 to 65535'],
    [['worker', '--max-concurrent-tools', '0'], 'a whole number from 1'],
    [['worker', 'a.json', 'b.json'], 'Two agents are named twin'],
    [['worker', 'memory.json'], 'another name'],
  ]) {
    expect(await cli(args, { cwd })).toMatchObject({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining(cause),
    });
  }
});
