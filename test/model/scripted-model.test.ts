import OpenAI from 'openai';
import { expect, test } from 'vitest';
import { promptTokens } from '../../src/core/tokens.js';
import { startScriptedModel } from '../../src/testing/scripted-model.js';

const body = { model: 'scripted', messages: [{ role: 'user', content: 'When is high water?' }] };
const clientOf = ({ url }, apiKey = 'key') => new OpenAI({ baseURL: url, apiKey, maxRetries: 0 });

test('gives the same reply, ids included, streamed and not', async () => {
  const reply = {
    text: 'Looking.',
    calls: [{ name: 'tide', arguments: { port: 'Oban' } }, { name: 'clock' }],
  };
  const model = await startScriptedModel([reply, reply]);
  const whole = await clientOf(model).chat.completions.create(body);
  const streamed = await clientOf(model).chat.completions.stream(body).finalChatCompletion();
  await model.close();
  const calls = whole.choices[0].message.tool_calls;
  expect(calls.map((call) => call.function.arguments)).toEqual(['{"port":"Oban"}', '{}']);
  expect(calls[0].id).not.toBe(calls[1].id);
  expect(streamed.choices[0].message).toMatchObject(whole.choices[0].message);
  expect(streamed.usage.prompt_tokens).toBe(promptTokens(body.messages));
  expect(model.requests).toMatchObject([body, { ...body, stream: true }]);
});

test('a wrong key uses up no reply', async () => {
  const model = await startScriptedModel([{ json: { n: 1 } }], { apiKey: 'key' });
  await expect(clientOf(model, 'other').chat.completions.create(body)).rejects.toMatchObject({ status: 401 });
  expect((await clientOf(model).models.list()).data.map(({ id }) => id)).toEqual(['scripted']);
  expect((await clientOf(model).chat.completions.create(body)).choices[0].message.content).toBe('{"n":1}');
  await model.close();
});

test.each([
  [[], /no reply for request 1.*high water/],
  [() => Promise.reject(new Error('off script')), /off script/],
])('an unexpected request gets a 400 and fails close', async (script, message) => {
  const model = await startScriptedModel(script);
  await expect(clientOf(model).chat.completions.create(body)).rejects.toMatchObject({ status: 400 });
  await expect(model.close()).rejects.toThrow(message);
});

test('an unused reply fails close, which also ends a stalled stream', async () => {
  const model = await startScriptedModel([{ stall: true }, 'never asked for']);
  const response = await clientOf(model)
    .chat.completions.create({ ...body, stream: true })
    .asResponse();
  await expect(model.close()).rejects.toThrow('only 1 of its 2');
  await expect(response.text()).rejects.toThrow();
});
