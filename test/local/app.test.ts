import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { serve } from '@hono/node-server';
import OpenAI from 'openai';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createApp } from '../../src/local/model/server/app.js';

const messages = [{ role: 'user', content: 'hi' }];
const patiently = { timeout: 20_000 };

/** Serves an engine with one token for each character of the first message. */
async function start(generate, { parallel = 1, ...settings } = {}) {
  const generations = [];
  const engine = {
    parallel,
    contextTokens: 1000,
    tokenize: ({ messages: [first], tools }) => Array.from(first.content, () => (tools ? 1 : 0)),
    generate(generation) {
      generations.push(generation);
      return generate(generation);
    },
  };
  const app = createApp(engine, { name: 'tiny', apiKey: 'key', idleMs: 600_000, onIdle() {}, ...settings });
  const server = serve({ fetch: app.fetch, hostname: '127.0.0.1', port: 0 });
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const client = new OpenAI({
    baseURL: `http://127.0.0.1:${server.address().port}/v1`,
    apiKey: 'key',
    maxRetries: 0,
  });
  const ask = (body, options) =>
    client.chat.completions.create({ model: 'tiny', messages, ...body }, options);
  return { client, ask, generations };
}

const saying = (...pieces) =>
  async function* ({ onReuse }) {
    onReuse(1);
    yield* pieces;
  };

async function* endless() {
  for (;;) yield 'a';
}

test('it answers with usage, at temperature 0, to the right key only', async () => {
  const { client, ask, generations } = await start(saying('Hel', 'lo'));
  expect(await ask()).toMatchObject({
    model: 'tiny',
    choices: [{ message: { content: 'Hello' }, finish_reason: 'stop' }],
    usage: { prompt_tokens: 2, completion_tokens: 2, prompt_tokens_details: { cached_tokens: 1 } },
  });
  expect(generations[0].temperature).toBe(0);
  expect((await client.models.list()).data).toMatchObject([{ id: 'tiny', context_length: 1000 }]);
  await expect(client.withOptions({ apiKey: 'other' }).models.list()).rejects.toMatchObject({ status: 401 });
});

test.each([
  [['a\nObs', 'ervation', ': b'], 'a'],
  [['a\nObs', 'cure'], 'a\nObscure'],
  [['a', '\nObs'], 'a\nObs'],
])('a stream of %j shows no part of a stop sequence', async (pieces, expected) => {
  const { client } = await start(saying(...pieces));
  const reply = await client.chat.completions
    .stream({ model: 'tiny', messages, stop: '\nObservation:' })
    .finalChatCompletion();
  expect(reply).toMatchObject({ choices: [{ message: { content: expected } }], usage: { prompt_tokens: 2 } });
});

test.each([
  [{}, 768],
  [{ max_tokens: 5 }, 5],
  [{ max_completion_tokens: 5000 }, 998],
])('an endless reply to %j ends after %i tokens', async (body, tokens) => {
  const { ask } = await start(endless);
  expect((await ask(body)).choices).toMatchObject([
    { finish_reason: 'length', message: { content: 'a'.repeat(tokens) } },
  ]);
});

test('the schema reaches the engine', async () => {
  const { ask, generations } = await start(saying('[]'));
  await ask({
    response_format: { type: 'json_schema', json_schema: { name: 'list', schema: { type: 'array' } } },
  });
  expect(generations[0].schema).toEqual({ type: 'array' });
});

test.each([999, 1_000_000])("a prompt of %i tokens overflows in llama.cpp's words", async (length) => {
  const { ask } = await start(endless);
  await expect(
    ask({ stream: true, messages: [{ role: 'user', content: 'x'.repeat(length) }] }),
  ).rejects.toMatchObject({
    status: 400,
    error: { type: 'exceed_context_size_error', n_ctx: 1000 },
  });
});

test('a bad request is named, and a fault of the engine spares the next request', async () => {
  const { client, ask, generations } = await start(async function* () {
    yield 'a';
    if (generations.length === 1) throw new Error('out of memory');
  });
  await expect(ask({ messages: [] })).rejects.toThrow(/400 messages/);
  await expect(client.chat.completions.stream({ model: 'tiny', messages }).done()).rejects.toThrow(
    'out of memory',
  );
  expect((await ask()).choices[0].message.content).toBe('a');
});

test('once the model opens a call, the rest is held to one call of an offered tool', async () => {
  const { ask, generations } = await start(async function* ({ written }) {
    yield* written ? ['{"name": "read"', '}'] : ['Well. <tool_', 'call>[{"na', 'me": "invented"'];
  });
  const properties = { path: { type: 'string' }, from: { type: 'number' }, to: { type: 'number' } };
  const tools = [
    { type: 'function', function: { name: 'read', parameters: { properties, required: ['path'] } } },
  ];
  const { choices } = await ask({ tools });
  expect(choices[0].message.content).toBe('Well. <tool_call>[{"name": "read"}]</tool_call>');
  expect(generations.map(({ written }) => written)).toEqual([undefined, 'Well. <tool_call>[']);
  const [{ properties: call }] = generations[1].schema.anyOf;
  expect(call.name).toEqual({ const: 'read' });
  expect(call.arguments.anyOf.map((one) => Object.keys(one.properties).join())).toEqual([
    'path',
    'path,from',
    'path,to',
    'path,from,to',
  ]);
  expect((await ask()).choices[0].message.content).toContain('invented');
});

test.each([
  [['<tool_call>', '\n', '{"', 'name": "invented"']],
  [['<tool_call>', '\n{"name', '": "invented"']],
])("a call in Qwen3's and SmolLM3's form, begun as %j, is held too", async (pieces) => {
  const { ask, generations } = await start(async function* ({ written }) {
    yield* written ? ['{"name": "read"}'] : pieces;
  });
  const { choices } = await ask({ tools: [{ type: 'function', function: { name: 'read' } }] });
  expect(choices[0].message.content).toBe('<tool_call>\n{"name": "read"}\n</tool_call>');
  expect(generations[1].written).toBe('<tool_call>\n');
  expect(generations[1].schema.anyOf.map(({ properties }) => properties.name.const)).toEqual([
    'read',
    'chat',
  ]);
});

test.each([
  ['read', 'A joke.', [0, 0]],
  ['chat', '<tool_call>\n{"name": "chat", "arguments": {}}\n</tool_call>', [1, 1]],
])('with %s offered, a call of chat gives %j', async (name, content, lastPrompt) => {
  const { ask, generations } = await start(async function* ({ written, prompt }) {
    if (written) yield* ['{"name": "', 'chat', '", ', '"arguments": {}}'];
    else yield* prompt.includes(1) ? ['<tool_call>', '\n', '{"'] : ['A ', 'joke.'];
  });
  const { choices } = await ask({ tools: [{ type: 'function', function: { name } }] });
  expect(choices[0].message.content).toBe(content);
  expect(generations.at(-1).prompt).toEqual(lastPrompt);
});

test('a call that is not JSON is left as the model writes it', async () => {
  const pieces = ['<tool_call>', '\n', '<function=read>', '{}', '</function>', '</tool_call>'];
  const { ask } = await start(saying(...pieces));
  const { choices } = await ask({ tools: [{ type: 'function', function: { name: 'read' } }] });
  expect(choices[0].message.content).toBe(pieces.join(''));
});

test('an empty list of calls stays empty, and free-form arguments stay free', async () => {
  let pieces = ['<tool_call>[', ']', '</tool_call>'];
  const { ask, generations } = await start(async function* () {
    yield* pieces;
  });
  const parameters = { properties: {}, additionalProperties: true };
  const tools = [{ type: 'function', function: { name: 'set', parameters } }];
  expect((await ask({ tools })).choices[0].message.content).toBe('<tool_call>[]</tool_call>');
  expect(generations).toHaveLength(1);

  pieces = ['<tool_call>[', '{'];
  await ask({ tools });
  expect(generations[2].schema.anyOf[0].properties.arguments).toEqual({ type: 'object' });
});

test('as many replies are written side by side as the engine has room for', async () => {
  let [running, most] = [0, 0];
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const { ask, generations } = await start(
    async function* () {
      most = Math.max(most, ++running);
      yield await released;
      running--;
    },
    { parallel: 2 },
  );
  const responses = await Promise.all([1, 2, 3].map(() => ask({ stream: true }).asResponse()));
  await vi.waitFor(() => expect(generations).toHaveLength(2), patiently);
  release('done');
  for (const response of responses) expect(await response.text()).toContain('done');
  expect([most, generations.length]).toEqual([2, 3]);
});

test('a queued request hears keep-alives, and gets its turn when the callers before it go', async () => {
  const { ask, generations } = await start(async function* ({ temperature }) {
    if (temperature === 1) for (;;) yield await sleep(100, 'a');
    yield 'done';
  });
  const [running, waiting] = [new AbortController(), new AbortController()];
  await ask({ stream: true, temperature: 1 }, { signal: running.signal });
  await ask({ stream: true, temperature: 1 }, { signal: waiting.signal });
  const queued = (await ask({ stream: true }).asResponse()).body.pipeThrough(new TextDecoderStream());
  let heard = '';
  for await (const text of queued) {
    heard += text;
    if (heard.split(': keep-alive').length <= 2 || running.signal.aborted) continue;
    expect(generations).toHaveLength(1);
    waiting.abort();
    running.abort();
  }
  expect(heard).toMatch(/"content":"done"[^]*\[DONE]/);
});

test('it is idle only once its work is done', async () => {
  let working = false;
  const idleWhile = [];
  const { ask } = await start(
    async function* () {
      working = true;
      idleWhile.length = 0;
      yield await sleep(150, 'a');
      working = false;
    },
    { idleMs: 30, onIdle: () => idleWhile.push(working) },
  );
  await ask();
  await vi.waitFor(() => expect(idleWhile).toEqual([false]), patiently);
});
