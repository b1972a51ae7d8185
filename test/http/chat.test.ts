import OpenAI from 'openai';
import { expect, test } from 'vitest';
import { completionSchema } from '../../src/http/chat-shapes.js';
import { perdure, unique, until } from '../support/harness.js';
import { dataUrl, hashOf, picturesIn, png } from '../support/pictures.js';
import { eventsIn, obedient, serveHere } from './support.js';

const [agent, brief, strict] = [unique('clerk'), unique('brief'), unique('strict')];
/** What the model says when it is asked to turn an answer into JSON. */
let reshaped;
const script = (request) =>
  /into the required JSON/.test(JSON.stringify(request.messages)) ? { json: reshaped } : obedient(request);
const { face, release, model } = await serveHere(
  [
    { name: agent, approval: ['refund'], model: { images: true } },
    { name: brief, options: { maxIterations: 2 } },
    {
      name: strict,
      checks: [{ id: 'fine', command: 'true' }],
      output: { type: 'object', required: ['sure'] },
    },
  ],
  { script },
);
const api = await face('a-token-for-tests');

let sent = 0;
const openai = new OpenAI({
  baseURL: `${api.url}/v1`,
  apiKey: 'a-token-for-tests',
  fetch: (...args) => (sent++, fetch(...args)),
});
const asking = (content, more = {}) => ({ model: agent, messages: [{ role: 'user', content }], ...more });
const chat = (content, more = {}, options = {}) =>
  openai.chat.completions.create(asking(content, more), options);
const streamed = (content, more = {}) =>
  openai.chat.completions.stream(asking(content, more)).finalChatCompletion();

test('each agent is a model', async () => {
  expect((await openai.models.list()).data.map(({ id }) => id)).toEqual([agent, brief, strict]);
  expect(await openai.models.retrieve(brief)).toMatchObject({ id: brief, object: 'model' });
  await expect(chat('say hello', { model: 'gpt' })).rejects.toMatchObject({
    status: 404,
    code: 'model_not_found',
  });
  await expect(openai.withOptions({ apiKey: 'wrong' }).models.list()).rejects.toMatchObject({
    status: 401,
    type: 'invalid_request_error',
  });
});

test('a conversation is answered, with parts read and other parameters ignored', async () => {
  const parts = (...texts) => texts.map((text) => ({ type: 'text', text }));
  const messages = [
    { role: 'developer', content: parts('Be terse.') },
    { role: 'user', content: 'Earlier question', name: 'ann' },
    { role: 'assistant', content: null, tool_calls: [] },
    { role: 'assistant', content: 'Earlier answer' },
    { role: 'user', content: parts('say one', 'two') },
  ];
  const tools = [{ type: 'function', function: { name: 'callers_own' } }];
  const { data, response } = await chat('', {
    messages,
    tools,
    temperature: 1.5,
    novel: true,
  }).withResponse();
  expect(completionSchema.parse(data)).toEqual(data);
  expect(data).toMatchObject({
    id: response.headers.get('x-perdure-run-id'),
    model: agent,
    choices: [{ message: { role: 'assistant', content: 'one\ntwo' }, finish_reason: 'stop' }],
    usage: { prompt_tokens: 100, completion_tokens: 10, total_tokens: 110 },
  });
  const request = JSON.stringify({ ...model.requests.at(-1), headers: undefined });
  expect(request).toMatch(/Be terse.*Earlier question.*Earlier answer/);
  expect(request).not.toMatch(/callers_own|"temperature":1.5/);
  await expect(chat([{ type: 'image_url', image_url: { url: 'data:,' } }])).rejects.toThrow(/400.*image_url/);
  await expect(chat('', { messages: [] })).rejects.toThrow(/400.*must end with a user message/);
});

test('pictures come as data URLs, and never by an address or a hash', async () => {
  const image = (url) => ({ type: 'image_url', image_url: { url } });
  const [large, small] = [png(1, 1500, 1500), png(2)];
  const messages = [
    { role: 'user', content: [image(dataUrl(large))] },
    { role: 'assistant', content: 'Noise' },
    { role: 'user', content: [{ type: 'text', text: 'say more noise' }, image(dataUrl(small))] },
  ];
  const { id, choices } = await chat('', { messages });
  expect(choices[0].message.content).toBe('more noise');
  expect(model.requests.at(-1).messages.slice(1).map(picturesIn)).toEqual([
    [hashOf(large)],
    [],
    [hashOf(small)],
  ]);
  await expect(chat([image(`${model.url}/a.png`)])).rejects.toThrow(/400.*not a data URL/);
  await expect(chat([image(dataUrl(Buffer.from('<svg/>')))])).rejects.toThrow(/400.*not a picture/);
  const { attachments } = (await api.get(`/runs/${id}?steps`)).body;
  expect(attachments).toHaveLength(2);
  const byHash = await api.post('/runs', {
    agent,
    messages: [{ role: 'user', content: 'say it', attachments }],
  });
  expect([byHash.status, byHash.body.error]).toEqual([400, expect.stringContaining('attachments')]);
});

test('a stream gives the answer and its usage', async () => {
  expect(await streamed('say a\n\ndata: b', { stream_options: { include_usage: true } })).toMatchObject({
    choices: [{ message: { content: 'a\n\ndata: b' }, finish_reason: 'stop' }],
    usage: { total_tokens: 110 },
  });
});

test('a long wait keeps the stream alive, and the same key attaches to the same run', async () => {
  const task = 'call hold {"key":"chat"}';
  const headers = { 'idempotency-key': unique('key') };
  const first = await api.open('POST', '/v1/chat/completions', {
    body: asking(task, { stream: true }),
    headers,
  });
  await until(() => first.text.includes(': keep-alive'));
  expect(eventsIn(first.text)).toHaveLength(1);
  first.leave();

  const second = chat(task, {}, { headers });
  await release('chat');
  const answer = {
    id: first.headers['x-perdure-run-id'],
    choices: [{ message: { content: 'Got released' } }],
  };
  expect(await second).toMatchObject(answer);
  expect(await chat(task, {}, { headers })).toMatchObject(answer);
  expect(model.requests.filter(({ messages }) => messages.at(-1).content === task)).toHaveLength(1);

  sent = 0;
  await expect(chat('say another', {}, { headers })).rejects.toThrow(/409.*Idempotency-Key/);
  expect(sent).toBe(1);
});

test('a run that ends at a limit does not pass for finished', async () => {
  for (const ask of [chat, streamed]) {
    expect(await ask('loop', { model: brief })).toMatchObject({
      choices: [{ finish_reason: 'length' }],
      perdure: { stopReason: 'max_iterations' },
    });
  }
});

test.each([
  ['call refund', 'run_waiting', /waits for approval of refund/],
  ['refuse 401', 'run_blocked', /is blocked.*resume/],
])('"%s" is an error that the client does not retry', async (task, code, message) => {
  sent = 0;
  await expect(chat(task)).rejects.toMatchObject({
    status: 422,
    code,
    message: expect.stringMatching(message),
  });
  await expect(streamed(task)).rejects.toThrow(message);
  expect(sent).toBe(2);
});

test('after an approval the same key collects the answer', async () => {
  const headers = { 'idempotency-key': unique('key') };
  const error = await chat('call refund', {}, { headers }).catch((thrown) => thrown);
  await perdure.approve(error.headers.get('x-perdure-run-id'));
  expect((await chat('call refund', {}, { headers })).choices[0].message.content).toBe('Got refunded');
});

test('a client that repeats a request after a 422 gets the same run, until that has answered', async () => {
  const post = (more = {}) => api.post('/v1/chat/completions', asking('call refund {"order":7}', more));
  const replies = [await post(), await post(), await post({ user: 'another' })];
  const ids = replies.map(({ headers }) => headers['x-perdure-run-id']);
  expect([replies.map(({ status }) => status), ids.map((id) => id === ids[0])]).toEqual([
    [422, 422, 422],
    [true, true, false],
  ]);
  await perdure.approve(ids[0]);
  expect((await post()).body.id).toBe(ids[0]);
  expect((await post()).headers['x-perdure-run-id']).not.toBe(ids[0]);
});

const format = (schema) => ({ response_format: { type: 'json_schema', json_schema: { name: 'a', schema } } });
const CITY = {
  type: 'object',
  properties: { city: { $ref: '#/$defs/name' } },
  required: ['city'],
  $defs: { name: { type: 'string' } },
};

test("response_format shapes the answer, on top of the agent's own schema", async () => {
  const contentOf = async (...request) => (await chat(...request)).choices[0].message.content;
  reshaped = { city: 'Oslo', sure: true };
  const whole = JSON.stringify(reshaped);
  expect(await contentOf('say It is Oslo.', format(CITY))).toBe(whole);
  expect(await contentOf('say It is Oslo.', { response_format: { type: 'json_object' } })).toBe(whole);
  expect(await contentOf('say {"city":"Bern"}', format(CITY))).toBe('{"city":"Bern"}');
  for (const half of ['{"city":"Bern"}', '{"sure":false}'])
    expect(await contentOf(`say ${half}`, { model: strict, ...format(CITY) })).toBe(whole);
});

test.each([
  ['response_format', format({ type: 'town' })],
  ['response_format', format({ type: 'array' })],
  ['response_format', format({ ...CITY, additionalProperties: false })],
  ['n', { n: 2 }],
  ['tool_choice', { tool_choice: 'required' }],
  ['tool_choice', { tool_choice: { type: 'function', function: { name: 'extract' } } }],
])('a shape that cannot be given is refused by the name %s', async (param, more) => {
  await expect(chat('say hello', { model: strict, ...more })).rejects.toMatchObject({ status: 400, param });
});

test("a start cannot turn off an agent's checks", async () => {
  const start = { task: 'say hello', strategy: 'revise', options: { critic: false } };
  expect(await api.post('/runs', { ...start, agent: strict })).toMatchObject({
    status: 400,
    body: { error: expect.stringContaining('would skip the checks') },
  });
  expect((await api.post('/runs', { ...start, agent })).status).toBe(201);
  const { id } = (await api.post('/runs', { agent: strict, task: 'say hello', strategy: 'revise' })).body;
  expect((await api.post(`/runs/${id}/fork`, { at: 1, options: start.options })).body.error).toContain(
    'would skip',
  );
});
