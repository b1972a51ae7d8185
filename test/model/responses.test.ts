import { describe, expect, test } from 'vitest';
import { endpointOf } from '../../activities/model/endpoint.js';
import { promptTokens } from '../../src/core/tokens.js';
import { after, callsOf, connect, faultOf, ok, pieces, QUESTION, refusal, TOOLS } from './harness.js';

const thought = {
  type: 'reasoning',
  id: 'rs_1',
  summary: [{ type: 'summary_text', text: 'Tides.' }],
  encrypted_content: 'x'.repeat(9000),
};
const said = (text, more = {}) => ({
  type: 'message',
  id: 'msg_1',
  role: 'assistant',
  status: 'completed',
  content: [{ type: 'output_text', text, annotations: [] }],
  ...more,
});
const called = {
  type: 'function_call',
  id: 'fc_1',
  call_id: 'call_1',
  name: 'tide',
  arguments: '{"port":"Oban"}',
};
const usage = { input_tokens: 200, output_tokens: 60, input_tokens_details: { cached_tokens: 128 } };

function respond({ body }, output, more = {}) {
  const response = { status: 'completed', error: null, output, usage, ...more };
  if (!body.stream) return { body: response };
  const events = output.flatMap((item) => [
    ...pieces(item.content?.[0].text ?? '').map((delta) => ({ type: 'response.output_text.delta', delta })),
    { type: 'response.output_item.done', item },
  ]);
  return { events: [...events, { type: `response.${response.status}`, response }] };
}
const open = (answer, model = {}) => connect(answer, { api: 'responses', ...model });

describe.each([true, false])('stream: %s', (stream) => {
  const replying = (output, more = {}) => open((request) => respond(request, output, more), { stream });

  test('sends every item back in its order, and counts reasoning by its tokens', async () => {
    const output = [thought, said('Looking.', { phase: 'commentary' }), called];
    const { ask, requests } = await replying(output);
    const reply = await ask({ tools: TOOLS });
    expect(reply).toMatchObject({
      reasoning: 'Tides.',
      usage: { inputTokens: 200, outputTokens: 60, cachedTokens: 128 },
    });
    expect(callsOf(reply)).toEqual([['tide', { port: 'Oban' }]]);
    await ask({
      tools: TOOLS,
      messages: [{ role: 'system', content: 'Be brief.' }, ...after(reply)],
      stop: ['END'],
    });
    expect(requests[1].url).toBe('/v1/responses');
    expect(requests[1].body).toEqual({
      model: 'm',
      instructions: 'Be brief.',
      input: [QUESTION, ...output, { type: 'function_call_output', call_id: 'call_1', output: '04:10' }],
      tools: TOOLS.map(({ name, description }) => ({
        type: 'function',
        name,
        description,
        parameters: expect.any(Object),
        strict: false,
      })),
      reasoning: { summary: 'auto' },
      include: ['reasoning.encrypted_content'],
      store: false,
      ...(stream && { stream }),
    });
    expect(promptTokens([reply.message])).toBeLessThan(100);
  });

  test("another model gets neither this one's reasoning nor its ids", async () => {
    const { ask, requests } = await replying([thought, called]);
    await ask({ tools: TOOLS, messages: after(await ask({ tools: TOOLS })) }, { name: 'other' });
    expect(requests[1].body.input.slice(1, -1)).toEqual([{ ...called, id: undefined }]);
  });

  test('the answer leaves out commentary and trailing reasoning', async () => {
    const output = [said('Hm.', { phase: 'commentary' }), said('04:10', { phase: 'final_answer' })];
    const { ask, requests } = await replying([thought, ...output, { ...thought, id: 'rs_2' }]);
    const reply = await ask();
    await ask({ messages: after(reply) });
    expect([reply.message.content, requests[1].body.input.slice(1, -1)]).toEqual([
      '04:10',
      [thought, ...output],
    ]);
  });

  const incomplete = (reason) => ({ status: 'incomplete', incomplete_details: { reason } });
  test.each([
    [[thought], incomplete('max_output_tokens'), 'truncated'],
    [[called], incomplete('max_output_tokens'), 'truncated'],
    [[said('Well')], incomplete('content_filter'), 'refused'],
    [[said('', { content: [{ type: 'refusal', refusal: 'No.' }] })], {}, 'refused'],
    [[thought], {}, 'empty'],
    [[said('tide '.repeat(90_000))], {}, 'truncated'],
  ])('unusable reply %#', async (output, more, kind) => {
    const { message, problem } = await (await replying(output, more)).ask({ tools: TOOLS });
    expect([problem.kind, message.tool_calls]).toEqual([kind, undefined]);
  });

  test.each([
    ['server_error', 'retryable'],
    ['rate_limit_exceeded', 'retryable'],
    ['context_length_exceeded', 'overflow'],
    ['insufficient_quota', 'blocked'],
    ['data_residency_mismatch', 'blocked'],
  ])('a response that failed with %s is %s', async (code, kind) => {
    const { ask } = await replying([], { status: 'failed', error: { code, message: 'It failed' } });
    expect(await faultOf(ask())).toMatchObject({ kind, message: expect.stringContaining('It failed') });
  });
});

test.each([[[]], [[{ type: 'error', code: 'server_error', message: 'Oops' }]]])(
  'a stream that ends in %j is lost, with its output',
  async (end) => {
    const { ask } = await open(() => ({
      events: [{ type: 'response.output_text.delta', delta: 'tide '.repeat(8) }, ...end],
    }));
    expect(await faultOf(ask())).toMatchObject({ kind: 'retryable', lost: true, outputTokens: 10 });
  },
);

test('text shows as it comes, is cut at a stop marker, and JSON is held to its schema', async () => {
  const { ask, requests } = await open((request) => respond(request, [said('{"at":4} END 5')]));
  const shown = [];
  const schema = { type: 'object', properties: { at: { type: 'number' } }, required: ['at'] };
  const { json } = await ask(
    { schema, stop: ['END'], maxTokens: 8 },
    { onText: (text) => shown.push(text) },
  ).then(() => ask({ schema, stop: ['END'] }));
  expect([json, shown.at(-1), requests[0].body.max_output_tokens]).toEqual([{ at: 4 }, '{"at":4}', 16]);
  expect(requests[0].body.text.format).toEqual({
    type: 'json_schema',
    name: 'reply',
    strict: true,
    schema: { ...schema, additionalProperties: false },
  });
});

test.each([
  ['Your organization must be verified to generate reasoning summaries.', 'reasoning.summary', 'no_summary'],
  ['Encrypted content is not supported with this model.', 'include', 'no_encrypted_content'],
])('learns from %j', async (message, param, flag) => {
  const { ask, requests } = await open((request, index) =>
    index === 0 ? refusal(message, { param }) : respond(request, [said('ok')]),
  );
  await ask();
  expect([(await ask()).dialect.flags, requests.length]).toEqual([[flag], 3]);
});

test('reasoning that the server cannot read is dropped once, and later reasoning is kept', async () => {
  const { ask, requests } = await open((request, index) =>
    index > 0 && request.body.input.some(({ id }) => id === 'rs_0')
      ? refusal('The encrypted content for item rs_0 could not be verified.', {
          code: 'invalid_encrypted_content',
        })
      : respond(request, [{ ...thought, id: `rs_${index}` }, said('ok')]),
  );
  const messages = after(await ask());
  messages.push((await ask({ messages })).message, QUESTION);
  await ask({ messages });
  const carried = requests.map(({ body }) =>
    body.input.filter(({ type }) => type === 'reasoning').map(({ id }) => id),
  );
  expect(carried).toEqual([[], ['rs_0'], [], ['rs_2']]);
});

test.each([
  [{}, 'responses'],
  [{ baseUrl: 'https://eu.api.openai.com/v1' }, 'responses'],
  [{ api: 'chat' }, 'openai'],
  [{ baseUrl: 'https://gateway.example/v1' }, 'openai'],
  [{ baseUrl: 'https://gateway.example/v1/responses', api: 'responses' }, 'responses'],
])('%j speaks %s', (settings, protocol) => {
  expect(endpointOf({ provider: 'openai', ...settings }, {})).toMatchObject({
    protocol,
    url: expect.stringMatching(/\/v1$/),
  });
});

test('a run of version 1 leaves chat completions only where the agent file says so', async () => {
  const { models } = await connect(ok, { baseUrl: undefined, provider: 'openai', name: 'gpt-5.4' });
  const apiAt = async (step) => (await models.info('main', { step })).api;
  expect([await apiAt({}), await apiAt({ version: 1 }), await apiAt({ version: 2 })]).toEqual([
    undefined,
    undefined,
    'responses',
  ]);
  expect((await (await open(ok)).models.info('main', { step: {} })).api).toBe('responses');
});
