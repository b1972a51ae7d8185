import { describe, expect, test } from 'vitest';
import { asSent } from '../../src/core/wire.js';
import { after, call, chat, connect, faultOf, ok, QUESTION, refusal, TOOLS } from './harness.js';

const schema = { type: 'object', properties: { score: { type: 'number' } }, required: ['score'] };
const clock = { content: null, tool_calls: [call('call_0123456789', 'clock', '{}')] };
const turns = (body) => body.messages.filter(({ role }) => role === 'assistant');

describe.each([true, false])('stream: %s', (stream) => {
  test.each([
    [
      'max_tokens',
      refusal('max_tokens not supported; send max_completion_tokens', { param: 'max_tokens' }),
      { max_completion_tokens: 50 },
    ],
    [
      'temperature',
      refusal('temperature must stay at its default', { param: 'temperature' }),
      { max_tokens: 50 },
    ],
    ['stop', refusal('stop not supported', { param: 'stop' }), { temperature: 0.2 }],
    ...(stream
      ? [
          [
            'stream_options',
            { status: 422, body: { detail: [{ loc: ['body', 'stream_options'], msg: 'Extra inputs' }] } },
            { stream: true },
          ],
          [
            'stream',
            refusal('Your organization must be verified to stream this model', { param: 'stream' }),
            {},
          ],
        ]
      : []),
  ])('resends without a refused %s, and remembers', async (parameter, refused, kept) => {
    const { ask, requests } = await connect(
      (request) => (parameter in request.body ? refused : ok(request)),
      { stream },
    );
    const request = { maxTokens: 50, temperature: 0.2, stop: ['END'] };
    expect((await ask(request)).message.content).toBe('ok');
    await ask(request);
    expect(requests.map(({ body }) => parameter in body)).toEqual([true, false, false]);
    expect(requests[2].body).toMatchObject(kept);
    await ask(request, { name: 'another' });
    expect(requests[3].body).toHaveProperty(parameter);
  });

  test('swaps the cap once, and learns nothing from a swap that failed', async () => {
    let accepts = false;
    const { ask, requests } = await connect(
      (request) => {
        const name = 'max_tokens' in request.body ? 'max_tokens' : 'max_completion_tokens';
        if (accepts && name === 'max_tokens') return ok(request);
        return {
          status: 400,
          body: { object: 'error', message: `extra_forbidden: ${name}`, param: null, code: 400 },
        };
      },
      { stream, maxTokens: 50 },
    );
    expect((await faultOf(ask())).kind).toBe('blocked');
    accepts = true;
    await ask();
    expect(requests.map(({ body }) => body.max_tokens)).toEqual([50, undefined, 50]);
  });

  test.each([
    [
      ['json_schema'],
      refusal('that response_format is unavailable', { param: null }),
      ['json_schema', 'json_object', 'json_object'],
    ],
    [
      ['json_schema', 'json_object'],
      { status: 400, body: { error: 'response_format.type: use json_schema or text' } },
      ['json_schema', 'json_object', undefined, undefined],
    ],
    [
      ['json_schema'],
      refusal("Invalid schema for response_format 'reply'"),
      ['json_schema', 'json_object', 'json_schema', 'json_object'],
    ],
  ])('steps down from %j', async (refusedTypes, refused, wanted) => {
    const { ask, requests } = await connect(
      (request) =>
        refusedTypes.includes(request.body.response_format?.type)
          ? refused
          : chat(request, { content: '{"score":9}' }),
      { stream },
    );
    await ask({ schema });
    expect((await ask({ schema })).json).toEqual({ score: 9 });
    expect(requests.map(({ body }) => body.response_format?.type)).toEqual(wanted);
  });

  const thought = { ...clock, reasoning_content: 'Need the time.' };
  const signed = {
    tool_calls: [{ ...clock.tool_calls[0], extra_content: { google: { thought_signature: 'c2ln' } } }],
  };
  test.each([
    ['refuses null content', clock, (turn) => turn.content === null, 'content must be a string', undefined],
    [
      'refuses empty content',
      clock,
      (turn) => turn.content === '',
      'text content blocks must be non-empty',
      ['null_content'],
    ],
    ['refuses both', clock, (turn) => !turn.content, 'content is required', ['fill_content', 'null_content']],
    [
      'needs its reasoning back',
      thought,
      (turn) => turn.reasoning_content !== 'Need the time.',
      'lacks reasoning_content',
      undefined,
    ],
    [
      'needs reasoning on every turn',
      clock,
      (turn) => !('reasoning_content' in turn),
      'Missing `reasoning_content` field',
      ['fill_reasoning'],
    ],
    [
      'refuses its own reasoning',
      thought,
      (turn) => 'reasoning_content' in turn,
      'reasoning_content is unsupported here',
      ['no_reasoning'],
    ],
    [
      'sends reasoning by another name',
      { content: 'Hello', reasoning: 'Greet.' },
      (turn) => 'reasoning_content' in turn,
      'no',
      undefined,
    ],
    [
      'needs a signature back',
      signed,
      (turn) => !turn.tool_calls[0].extra_content,
      'no thought_signature on call',
      undefined,
    ],
    [
      'refuses a signature',
      signed,
      (turn) => turn.tool_calls[0].extra_content,
      'extra_content is not permitted',
      ['no_extra_content'],
    ],
    [
      'needs short ids',
      clock,
      (turn) => turn.tool_calls[0].id.length !== 9,
      'Tool call id was x but must have a length of 9',
      ['short_ids'],
    ],
  ])('goes on with a server that %s', async (_, first, isBad, words, flags) => {
    const { ask, requests } = await connect(
      (request, index) =>
        turns(request.body).some(isBad) ? refusal(words) : index ? ok(request) : chat(request, first),
      { stream },
    );
    const messages = after(await ask({ tools: TOOLS }));
    const { message, dialect } = await ask({ messages, tools: TOOLS });
    expect([message.content, dialect.flags]).toEqual(['ok', flags]);
    expect(JSON.stringify(requests.at(-1).body.messages)).toBe(
      JSON.stringify(asSent(messages, dialect).messages),
    );
  });
});

test('forgets what it learnt when the server changes its mind', async () => {
  let refused = 'max_tokens';
  const answer = (request) =>
    refused in request.body ? refusal(`extra_forbidden: ${refused}`) : ok(request);
  const { ask, requests } = await connect(answer, { maxTokens: 50 });
  await ask();
  refused = 'max_completion_tokens';
  await ask();
  await ask();
  expect(requests.map(({ body }) => body.max_tokens)).toEqual([50, undefined, undefined, 50, 50]);
});

test('sends nothing that was not asked for', async () => {
  const { ask, requests } = await connect(ok, { stream: false });
  await ask({ messages: [{ ...QUESTION, pinned: true }], tools: [], stop: [] });
  expect(requests[0].body).toEqual({ model: 'm', messages: [QUESTION] });
});

test("the agent file's temperature and the lower cap win", async () => {
  const { ask, requests } = await connect(ok, { temperature: 0, maxTokens: 100 });
  await ask({ temperature: 0.7, maxTokens: 500 });
  await ask({ maxTokens: 20 });
  expect(requests.map(({ body }) => [body.temperature, body.max_tokens])).toEqual([
    [0, 100],
    [0, 20],
  ]);
});

test('a cap that is too high is not swapped for one that may be ignored', async () => {
  const { ask, requests } = await connect(() => refusal('max_tokens is too large', { param: 'max_tokens' }), {
    maxTokens: 1e6,
  });
  expect([(await faultOf(ask())).kind, requests.length]).toEqual(['blocked', 1]);
});

test('turns reasoning off where tools need that', async () => {
  const refused = refusal("To use function tools, use /v1/responses or set reasoning_effort to 'none'.", {
    param: 'reasoning_effort',
  });
  const { ask } = await connect((request) =>
    request.body.reasoning_effort === 'none' ? ok(request) : refused,
  );
  expect((await ask({ tools: TOOLS })).message.content).toBe('ok');
});

test('declares the tools of earlier calls only where the server insists', async () => {
  const messages = after({ message: { ...clock, role: 'assistant', content: '' } });
  const { ask, requests } = await connect((request) =>
    request.body.tools ? ok(request) : refusal('The toolConfig field must be defined'),
  );
  await ask({ messages });
  expect(requests[1].body).toMatchObject({ tool_choice: 'none', tools: [{ function: { name: 'clock' } }] });
});

test('tool schemas get properties, items and a plain root', async () => {
  const choice = (kind, more) => ({
    properties: { kind: { const: kind }, ...more },
    required: ['kind', ...Object.keys(more)],
  });
  const input = {
    $schema: 'x',
    oneOf: [choice('a', { list: { type: 'array' } }), choice('b', { map: { type: 'object' } })],
  };
  const { ask, requests } = await connect(ok);
  await ask({ tools: [{ name: 'either', description: 'Either', input }] });
  expect(requests[0].body.tools[0].function.parameters).toEqual({
    type: 'object',
    properties: {
      kind: { anyOf: [{ const: 'a' }, { const: 'b' }] },
      list: { type: 'array', items: {} },
      map: { type: 'object', properties: {} },
    },
    required: ['kind'],
  });
});
