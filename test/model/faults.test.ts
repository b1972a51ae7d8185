import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { call, chat, connect, faultOf, ok, refusal, TOOLS } from './harness.js';

const delta = (fields) => `data: ${JSON.stringify({ choices: [{ delta: fields }] })}\n\n`;
const error = (status, fields, headers = {}) => ({ status, headers, body: { error: fields } });

describe.each([true, false])('stream: %s', (stream) => {
  test.each([
    [error(200, { message: 'upstream busy', code: 429 }), 'retryable', '429: upstream busy'],
    [error(200, { message: 'bad key', code: 401 }), 'blocked', 'bad key'],
    [{ body: { choices: [{ error: { message: 'gone', code: 502 } }] } }, 'retryable', 'gone'],
    [{ body: { choices: [] } }, 'retryable', 'no message'],
    [{ body: '<html>Sign in</html>' }, 'retryable', 'model.baseUrl'],
    [{ status: 204, body: '' }, 'retryable', 'stopped'],
    [{ status: 502, body: '<html>Bad gateway</html>' }, 'retryable', 'Bad gateway'],
    [error(408, 'late'), 'retryable', 'late'],
    [error(409, 'busy'), 'retryable', 'busy'],
    [
      error(429, { message: 'You exceeded your quota for this minute', code: 'rate_limit_exceeded' }),
      'retryable',
      'minute',
    ],
    [
      error(429, { message: 'no funds', type: 'insufficient_quota', code: 'insufficient_quota' }),
      'blocked',
      'no funds. Add credit',
    ],
    [error(429, { message: 'capped', code: 'project_spend_limit_exceeded' }), 'blocked', 'spending limit'],
    [error(500, 'for good', { 'x-should-retry': 'false' }), 'blocked', 'for good'],
    [error(400, 'for now', { 'x-should-retry': 'true' }), 'retryable', 'for now'],
    [error(401, 'who are you'), 'blocked', 'set OPENAI_API_KEY'],
    [error(404, 'no such model'), 'blocked', 'model.name'],
    [refusal('m does not support tools'), 'blocked', 'react strategy'],
    [error(500, 'tools param requires --jinja flag'), 'blocked', 'react strategy'],
    [refusal('Failed to call a function', { code: 'tool_use_failed' }), 'retryable', 'Failed to call'],
    [{ status: 308, headers: { location: '/v2' }, body: '' }, 'blocked', 'redirects to /v2'],
    [
      { status: 400, body: { message: 'reasoning_content is unsupported here', code: 'wrong_api_format' } },
      'blocked',
      '400: reasoning_content is unsupported here.',
    ],
    [
      {
        status: 400,
        body: [{ error: { message: 'no thought_signature on call', code: 400, status: 'INVALID_ARGUMENT' } }],
      },
      'blocked',
      '400: no thought_signature on call.',
    ],
    [
      { status: 422, body: { detail: [{ loc: ['body', 'n'], msg: 'wrong', input: 'the prompt' }] } },
      'blocked',
      'body.n: wrong.',
    ],
  ])('%j is %s', async (reply, kind, words) => {
    const { ask, requests } = await connect(() => reply, { stream });
    const fault = await faultOf(ask({ tools: TOOLS }));
    expect(fault).toMatchObject({ name: 'ModelError', kind, message: expect.stringContaining(words) });
    expect(requests).toHaveLength(1);
  });

  const llama = { message: 'too big', type: 'exceed_context_size_error', n_prompt_tokens: 900, n_ctx: 512 };
  test.each([
    [error(400, { ...llama, code: 400 }), 512],
    [error(500, { ...llama, code: 500 }), 512],
    [{ events: [{ error: llama }] }, 512],
    [{ body: `error: ${JSON.stringify(llama)}\n\n` }, 512],
    [refusal('maximum context length is 512 tokens, got 900; lower max_tokens', { code: 400 }), 512],
    [error(400, 'loaded with context length of only 512 tokens'), 512],
    [refusal('prompt is too long: 900 tokens > 512 maximum'), 512],
    [
      refusal('The input token count (2,000,000) exceeds the maximum number of tokens allowed (1,048,576).'),
      1_048_576,
    ],
    [refusal('too big', { code: 'context_length_exceeded' }), undefined],
    [{ status: 413, body: 'Payload Too Large' }, undefined],
  ])('%j is an overflow', async (reply, limit) => {
    const { ask, requests } = await connect(() => reply, { stream, maxTokens: 50 });
    const fault = await faultOf(ask());
    expect([fault.kind, fault.limit, requests.length]).toEqual(['overflow', limit, 1]);
  });

  test.each([
    ['text', (big) => ({ content: big })],
    ['reasoning', (big) => ({ reasoning_content: big, content: 'ok' })],
    ['arguments', (big) => ({ tool_calls: [call('a', 'note', JSON.stringify({ text: big }))] })],
  ])('holds %s to the size limit', async (_, messageOf) => {
    for (const big of ['潮\u0001'.repeat(60_000), 'x'.repeat(5_000_000)]) {
      const choices = [{ [stream ? 'delta' : 'message']: messageOf(big), finish_reason: 'stop' }];
      const { ask } = await connect(() => (stream ? { events: [{ choices }] } : { body: { choices } }), {
        stream,
      });
      const reply = await ask({ tools: TOOLS });
      expect([reply.problem.kind, reply.message.tool_calls]).toEqual(['truncated', undefined]);
      expect(Buffer.byteLength(JSON.stringify(reply))).toBeLessThan(401_000);
    }
  });
});

test.each([
  [{ 'retry-after': '2.5' }, 2500],
  [{ 'retry-after': 'Tue, 01 Jan 2030 00:00:09 GMT' }, 9000],
  [{ 'retry-after': 'shortly' }, undefined],
  [{ 'retry-after': '-1' }, undefined],
  [{ 'retry-after': '86400' }, 600_000],
  [{ 'retry-after-ms': '250', 'retry-after': '1' }, 250],
])('%j asks for a delay of %s', async (headers, wanted) => {
  vi.setSystemTime('2030-01-01T00:00:00Z');
  onTestFinished(() => vi.useRealTimers());
  const { ask } = await connect(() => error(429, 'slow down', headers));
  const { kind, retryAfterMs, lost } = await faultOf(ask());
  expect([kind, retryAfterMs, lost]).toEqual(['retryable', wanted, undefined]);
});

describe.each(['openai', 'anthropic'])('on %s', (provider) => {
  test.each([
    ['never answers', () => {}],
    ['stalls', (response) => response.write(delta({ content: 'High' }))],
    ['just stops', (response) => response.end(delta({ content: 'High' }))],
    ['stops inside an event', (response) => response.end('data: {"choices":[{"del')],
    [
      'garbles an event',
      (response) => response.end(`data: {"cho\n\n${delta({ content: 'x' })}data: [DONE]\n\n`),
    ],
    ['drops the connection', (response) => response.destroy()],
    [
      'drops it in mid-stream',
      (response) => response.write(delta({ content: 'High' }), () => response.destroy()),
    ],
    [
      'only pings',
      (response) => {
        const timer = setInterval(() => response.write(': ping\n\n'), 10);
        response.on('close', () => clearInterval(timer));
      },
    ],
  ])('a server that %s loses the attempt', async (_, misbehave) => {
    const { ask } = await connect((_request, _index, response) => void misbehave(response), {
      provider,
      timeout: '60ms',
    });
    expect(await faultOf(ask())).toMatchObject({ kind: 'retryable', lost: true });
  });

  test("an abort closes the connection and throws the signal's reason", async () => {
    const controller = new AbortController();
    const reason = new Error('cancelled');
    let closed = false;
    const { ask } = await connect(
      (_request, _index, response) => {
        response.on('close', () => (closed = true));
        response.write('data: {"choices":[{"delta":{"content":"Hi"}}],"delta":{"text":"Hi"}}\n\n');
      },
      { provider },
    );
    await expect(
      ask({}, { signal: controller.signal, onText: () => setImmediate(() => controller.abort(reason)) }),
    ).rejects.toBe(reason);
    await expect.poll(() => closed, { timeout: 20_000 }).toBe(true);
  });

  test('a closed port is retryable and loses nothing', async () => {
    const { ask, server } = await connect(ok, { provider });
    await new Promise((resolve) => server.close(resolve));
    const { kind, lost, message } = await faultOf(ask());
    expect([kind, lost, message]).toEqual(['retryable', undefined, expect.stringContaining('ECONNREFUSED')]);
  });

  test('no key or header value reaches an error', async () => {
    const headers = { 'x-team': 'Bearer team-secret' };
    const { ask } = await connect(() => error(401, 'Bad: hunter2hunter2, sk-abc***wxyz and team-secret'), {
      provider,
      headers,
    });
    expect((await faultOf(ask({}, { apiKey: 'hunter2hunter2' }))).message).toContain(
      'Bad: [redacted], [redacted] and [redacted]',
    );
    const fault = await faultOf(ask({}, { apiKey: 'hunter2\nhunter2' }));
    expect([fault.kind, fault.message]).toEqual(['blocked', expect.not.stringContaining('hunter2')]);
  });
});

test('stops reading a stream that never ends', async () => {
  const { ask } = await connect((_request, _index, response) => {
    const write = () =>
      response.destroyed ||
      response.write(delta({ content: 'tide '.repeat(2000) }), () => setImmediate(write));
    write();
  });
  expect((await ask()).problem.kind).toBe('truncated');
});

test('keeps a whole reply whose stream then breaks', async () => {
  const event = 'data: {"choices":[{"delta":{"content":"ok"},"finish_reason":"stop"}]}\r\n\r\n';
  let open;
  const { ask } = await connect((_request, _index, response) => void (open = response).write(event));
  expect(await ask({}, { onText: () => open.destroy() })).toMatchObject({
    message: { content: 'ok' },
    usage: { estimated: true },
  });
});

test('shows text as it comes, without thinking, and reuses the connection', async () => {
  const { ask, server } = await connect((request) => chat(request, { content: '<think>Hm.</think>At ten.' }));
  let connections = 0;
  server.on('connection', () => connections++);
  const seen = [];
  for (let i = 0; i < 3; i++)
    await ask({}, { onSent: () => seen.push('sent'), onText: (text) => seen.push(text) });
  expect(seen.slice(0, 2)).toEqual(['sent', 'At ten.']);
  expect(connections).toBe(1);
});
