import { describe, expect, test } from 'vitest';
import { user } from '../../src/core/messages.js';
import { call, callsOf, chat, connect, faultOf, ok, refusal, serve, modelsFor, TOOLS } from './harness.js';

describe.each(['1234567890123456789', '-9007199254740993', '1e999', '1e-999'])('the number %s', (number) => {
  const given = `{"port":${number}}`;
  const whole = `{"choices":[{"message":{"tool_calls":[{"function":{"name":"tide","arguments":${given}}}]}}]}`;
  const text = (content) => (request) => chat(request, { content });

  test.each([
    ['arguments', (request) => chat(request, { tool_calls: [call('a', 'tide', given)] })],
    [
      'arguments that need repair',
      (request) => chat(request, { tool_calls: [call('a', 'tide', `{'port':${number},}`)] }),
    ],
    ['arguments sent as an object', () => ({ body: whole })],
    ['a call written as text', text(`<tool_call>{"name":"tide","arguments":${given}}</tool_call>`)],
    ['a call written as elements', text(`<function=clock><parameter=at>${number}</parameter></function>`)],
  ])('in %s is a repair turn', async (_, answer) => {
    const { message, problem } = await (await connect(answer)).ask({ tools: TOOLS });
    expect(message.tool_calls).toBeUndefined();
    expect(problem).toEqual({ kind: 'malformed_call', detail: expect.stringContaining(number) });
  });

  test('in a JSON reply is a repair turn', async () => {
    const { problem } = await (await connect(text(given))).ask({ schema: { type: 'object' } });
    expect(problem).toEqual({ kind: 'invalid_json', detail: expect.stringContaining(number) });
  });
});

test('numbers that survive, and digits in strings, pass', async () => {
  const given =
    '{"a":9007199254740992,"b":6.02e23,"c":0.12345678901234567891,"d":"\\"1234567890123456789","e":0.0}';
  const { ask } = await connect((request) => chat(request, { tool_calls: [call('a', 'tide', given)] }));
  expect(callsOf(await ask({ tools: TOOLS }))).toEqual([['tide', JSON.parse(given)]]);
});

test.each(['openai', 'anthropic'])('half a character is not sent to %s', async (provider) => {
  const { ask, requests } = await connect(() => refusal('No'), { provider });
  const called = { role: 'assistant', content: '', tool_calls: [call('a', 'tide', '{"port":"\ud83d"}')] };
  const messages = [user('🌊'), called, { role: 'tool', tool_call_id: 'a', content: 'cut \ud83c' }];
  await faultOf(
    ask({ messages, tools: [{ name: 'tide', description: '\udc00', input: { title: '\ud800' } }] }),
  );
  const sent = JSON.stringify(requests[0].body);
  expect(sent).not.toMatch(/\\ud[89a-f]/);
  expect(sent).toMatch(/🌊.*cut \ufffd/);
});

test.each(['ab%2Fcd%2Bef%3D%3D12', 'ab%2fcd+ef==12', 'ab/cd%C3%A9%20ef12'])(
  'the key %s in a query is in no error',
  async (key) => {
    const { url } = await serve((request) =>
      refusal(`No ${request.url} ${key} ${encodeURIComponent(request.url)}`),
    );
    const models = modelsFor({ baseUrl: `${url}?key=${key}`, name: 'm' });
    const { message } = await faultOf(
      models.complete('main', { messages: [user('Hi')] }, { signal: new AbortController().signal }),
    );
    expect(message.match(/\[redacted\]/g)).toHaveLength(3);
  },
);

test.each([
  [504, true],
  [524, true],
  [503, undefined],
])('a %i is lost: %s', async (status, lost) => {
  const { ask } = await connect(() => ({ status, body: 'Gateway' }));
  expect((await faultOf(ask())).lost).toBe(lost);
});

const counts = { prompt_tokens: 10_000, completion_tokens: 100 };
const usage = { ...counts, cached_tokens: 9000 };
test.each([
  { usage },
  { usage: { ...counts, cache_read_input_tokens: 9000, prompt_tokens_details: { cached_tokens: 0 } } },
  { usage: { input_tokens: 10_000, output_tokens: 100, input_tokens_details: { cached_tokens: 9000 } } },
  { choices: [{ usage }] },
  { x_groq: { usage } },
])('finds the usage in %j', async (event) => {
  const price = { input: 1, output: 2, cachedInput: 0.1 };
  const { ask } = await connect(
    (request) => ({ events: [...ok(request).events.slice(0, -2), event, '[DONE]'] }),
    { price },
  );
  expect((await ask()).usage.usd).toBeCloseTo(0.0021, 8);
});
