// Whole runs against a strict service. test/slow/protocols.test.ts has every strategy, and kills.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { call, folder, perdure, serve, unique } from '../support/harness.js';
import { hashOf, picturesIn, png } from '../support/pictures.js';
import { longProductAgent, longProductScript } from '../support/long-product.js';
import { PRODUCT, PRODUCT_TASK, productScript } from '../support/strategy-scripts.js';
import { strictService } from '../support/strict-service.js';

const task = PRODUCT_TASK;
const sum = (expression) => call('evaluate_expression', { expression });

test.for(['responses', 'anthropic'])(
  '%s carries reasoning through rollovers and a compaction, and is never refused',
  async (protocol) => {
    const { models, served, refused } = await strictService(longProductScript());
    const { run } = await serve([], longProductAgent(models[protocol]), { rollOverAt: 30 });
    const { id, answer, steps } = await run({ task });
    expect([answer, refused]).toEqual([PRODUCT, []]);
    expect(steps.some(({ path }) => path.includes('compact'))).toBe(true);
    expect(served.slice(0, 3).map(({ carried }) => carried)).toEqual([0, 1, 2]);
    expect(steps[0].reasoning).toBe('Weighing it');
    const { body } = served.at(-1);
    const { messages, system } = await perdure.step(id, steps.at(-1).n);
    expect({ messages, system }).toEqual({
      messages: body.input ?? body.messages,
      system: body.instructions ?? body.system,
    });
  },
);

test("Claude's last call keeps its tools and its thinking", async () => {
  const { models, served, refused } = await strictService(({ tools, messages }) =>
    tools ? sum(`${messages.length} + 1`) : 'Enough',
  );
  const { run } = await serve([], { model: models.anthropic, options: { maxIterations: 2 } });
  expect(await run()).toMatchObject({ answer: 'Enough', stopReason: 'max_iterations' });
  expect(served.at(-1)).toMatchObject({
    carried: 2,
    body: { tools: served[0].body.tools, tool_choice: { type: 'none' } },
  });
  expect(refused).toEqual([]);
});

test('an outage and a fork take a conversation from one protocol to another', async () => {
  const { models, served, refused } = await strictService((request) =>
    request.model === models.responses.name && request.messages.at(-1).role === 'tool'
      ? { status: 503 }
      : productScript()(request),
  );
  const first = await serve([], { model: models.responses, roles: { fallback: models.anthropic } });
  const { id, answer } = await first.run({ task });
  expect([answer, served.map(({ body }) => body.model)]).toEqual([
    PRODUCT,
    ['gpt-6-astra', 'claude-opus-5-5'],
  ]);

  await first.worker.stop();
  await serve([], { name: first.agent.name, model: { ...models.chat, effort: 'none' } });
  expect((await perdure.wait(await perdure.fork(id, { at: 3 }))).answer).toBe(PRODUCT);
  expect(served.at(-1).body.messages.at(-1).role).toBe('tool');
  expect(refused).toEqual([]);
});

test('a refusal shows its cause, goes to the fallback, and is not asked again', async () => {
  const refusal = { category: 'cyber', explanation: 'It looks like an exploit.' };
  const { models, served } = await strictService(({ model }) =>
    model.startsWith('claude') ? { refusal } : 'Done',
  );
  const alone = await (await serve([], { model: models.anthropic })).run();
  expect([alone.stopReason, served.length]).toEqual(['unusable_replies', 1]);
  expect(alone.steps[0].problem.detail).toBe('The model refused: (cyber) It looks like an exploit.');
  const backed = await (
    await serve([], { model: models.anthropic, roles: { fallback: models.responses } })
  ).run();
  expect([backed.answer, backed.steps.map(({ role }) => role)]).toEqual(['Done', ['main', 'fallback']]);
});

test.for(['chat', 'responses', 'anthropic'])(
  'on %s, an unknown model that thinks for 20,000 tokens finishes under a budget',
  async (protocol) => {
    const { models, served } = await strictService(productScript(), { thinking: 20_000 });
    const model = { ...models[protocol], name: 'ponder-1', price: { input: 2, output: 10 } };
    const { run } = await serve([], { model, budget: { usd: 2 }, strategy: 'plan-execute' });
    const { answer, usage } = await run({ task });
    expect([answer, served.filter(({ cut }) => cut).length]).toEqual([PRODUCT, 1]);
    expect(usage.usd).toBeCloseTo(
      served.reduce((usd, { input, output }) => usd + (input * 2 + output * 10) / 1e6, 0),
      9,
    );
  },
);

test('more room never passes the budget, and a cap in the agent file stays', async () => {
  const { models, served } = await strictService(() => 'Done', { thinking: 20_000 });
  const model = { ...models.anthropic, name: 'ponder-1', price: { input: 0, output: 10 } };
  const poor = await (await serve([], { model, budget: { usd: 0.2 } })).run();
  expect([poor.status, served.map(({ output }) => output)]).toEqual(['paused', [8192, 11_808]]);
  const capped = await (await serve([], { model: { ...model, maxTokens: 500 } })).run();
  expect([capped.stopReason, served.slice(2).map(({ output }) => output)]).toEqual([
    'unusable_replies',
    [500, 500, 500],
  ]);
});

test.for([
  ['misalignment_policy_violation', { status: 'blocked' }, ['gpt-6-astra']],
  ['bio_policy', { answer: 'Done' }, ['gpt-6-astra', 'claude-opus-5-5']],
])('a stream that ends in %s is not asked for again', async ([code, outcome, asked]) => {
  const { models, served } = await strictService(({ model }) =>
    model === models.responses.name ? { ...sum('1 + 1'), error: { code, message: 'Stopped' } } : 'Done',
  );
  const { run } = await serve([], { model: models.responses, roles: { fallback: models.anthropic } });
  expect(await run()).toMatchObject({
    ...(outcome as object),
    usage: { modelCalls: asked.length, toolCalls: 0 },
  });
  expect(served.map(({ body }) => body.model)).toEqual(asked);
});

test('Claude is told which results are errors', async () => {
  const turns = [{ calls: [...sum('1 +').calls, ...sum('1 + 1').calls] }, 'Done'];
  const { models, served } = await strictService(() => turns.shift());
  const { id, steps } = await (await serve([], { model: models.anthropic })).run();
  const { messages } = served[1].body;
  expect(messages[2].content.map(({ is_error }) => is_error)).toEqual([true, undefined]);
  expect((await perdure.step(id, steps.at(-1).n)).messages).toEqual(messages);
});

test('of two pictures, only the one that is too large for Claude becomes a description', async () => {
  const pictures = { 'large.png': png(1, 2900, 2900), 'small.png': png(2) };
  const dir = folder();
  for (const [name, data] of Object.entries(pictures)) writeFileSync(join(dir, name), data);
  const { models, served } = await strictService(() => 'Done');
  const { run } = await serve([], { model: models.anthropic });
  const { steps } = await run({ files: Object.keys(pictures).map((name) => join(dir, name)) });
  expect(picturesIn(served[0].body)).toEqual([hashOf(pictures['small.png'])]);
  expect(steps[0].warnings).toEqual([expect.stringMatching(/^Picture large.png .* exceeds 10 MB/)]);
});

test('a picture that is refused inside a stream becomes a description', async () => {
  const path = join(folder(), 'a.png');
  writeFileSync(path, png(1));
  const turns = [{ error: { code: 'image_parse_error', message: 'Unreadable' } }, 'Done'];
  const { models, served } = await strictService(() => turns.shift());
  const { steps } = await (await serve([], { model: models.responses })).run({ files: [path] });
  expect(served.map(({ body }) => picturesIn(body).length)).toEqual([1, 0]);
  expect(steps[0].warnings).toEqual([expect.stringContaining('Unreadable')]);
});

test("a key from a command is in no tool's result, and still serves a second agent", async () => {
  const token = unique('token1');
  const cwd = folder({ token });
  const { models, served } = await strictService(
    ({ messages }) => (messages.at(-1).role === 'tool' ? 'Done' : call('read_file', { path: 'token' })),
    { keyHeader: 'x-api-key', isValidKey: (key) => key === token },
  );
  for (const apiKeyCommand of ['cat token', 'cat ./token']) {
    const file = { model: { ...models.anthropic, apiKeyCommand }, tools: { files: true } };
    const ended = await (await serve([], file, { cwd })).run();
    expect([ended.answer, ended.steps[1].result]).toEqual([
      'Done',
      expect.stringContaining('[secret:apiKeyCommand'),
    ]);
    expect(JSON.stringify([ended, served])).not.toContain(token);
  }
});
