import { expect, test } from 'vitest';
import { canonicalJson } from '../../src/core/json.js';
import { STRATEGY_NAMES } from '../../src/core/strategies.js';
import { serve as endpoint } from '../model/harness.js';
import { call, folder, perdure, serve, until } from '../support/harness.js';
import { PRODUCT, PRODUCT_TASK, productScript } from '../support/strategy-scripts.js';
import { filesIn, namesIn, promptsIn, read } from './reading.js';

const LONG_INSTRUCTIONS = 'Work with care. '.repeat(1100);
const exported = async (id, options = {}) => (await perdure.export(id, { out: folder(), ...options })).out;
const sizeOf = (out) => Object.values(filesIn(out)).join('').length;
const page = (chars) => ({
  name: 'page',
  description: 'Reads a page',
  input: { type: 'object' },
  effect: 'read',
  run: ({ n }) => `${n} `.padEnd(chars, 'é.'),
});
const received = ({ messages, tools }) => ({
  messages,
  tools: tools?.map(({ function: { name, description } }) => ({ name, description })),
});
const recorded = ({ messages, tools }) => ({
  messages,
  tools: tools?.map(({ name, description }) => ({ name, description })),
});

test.for(STRATEGY_NAMES)(
  '%s: the files give the prompts that the endpoint got, across rollovers and a stopped worker',
  async (strategy) => {
    const script = productScript(strategy);
    const { model, worker, startWorker, start } = await serve(
      (request, index) => (index === 1 ? { stall: true } : script(request)),
      { instructions: LONG_INSTRUCTIONS },
      { rollOverAt: 1 },
    );
    const options = strategy === 'chain-of-thought' ? { samples: 3 } : undefined;
    const id = await start({ task: PRODUCT_TASK, strategy, options });
    await until(() => model.requests.length > 1);
    await worker.stop();
    await startWorker();
    const run = await perdure.inspect((await perdure.result(id)).id);
    expect(run.answer).toBe(PRODUCT);
    const { runId, raw } = await perdure.temporal.workflow.getHandle(id).describe();
    expect(runId).not.toBe(raw.workflowExecutionInfo.firstRunId);

    // A call that was cut short was sent again, and is one step.
    const out = await exported(id);
    const attempts = namesIn(out, 'calls').map((file) => read(out, file).attempts);
    expect(Math.max(...attempts)).toBeGreaterThan(1);
    const distinct = (prompts) => [...new Set(prompts.map(canonicalJson))].sort((a, b) => (a < b ? -1 : 1));
    expect(distinct(promptsIn(out).map(recorded))).toEqual(distinct(model.requests.map(received)));
    expect(attempts.length).toBeLessThan(model.requests.length);

    // Redaction knows every label of the built-in strategies.
    const redacted = await exported(id, { redact: true });
    expect(Object.keys(filesIn(redacted))).toEqual(Object.keys(filesIn(out)));
    const paths = (dir) => read(dir, 'notes.json').map(({ path }) => path);
    expect(paths(redacted)).toEqual(paths(out));
  },
);

test('a short prompt is whole in its file, and a long one names the call that it starts with', async () => {
  const { run, model } = await serve(
    (_request, n) => (n < 4 ? call('page', { n }) : 'Read.'),
    {},
    { tools: [page(4000)] },
  );
  const out = await exported((await run()).id);
  const [first, second, , fourth, fifth] = namesIn(out, 'calls');
  expect(first).toBe('calls/001_turn-1-think.json');
  expect(read(out, second).messages).toEqual(model.requests[1].messages);
  expect(read(out, second)).not.toHaveProperty('startsWith');
  expect(read(out, fifth)).toMatchObject({
    startsWith: { file: fourth, count: 8 },
    messages: model.requests[4].messages.slice(8),
    toolsAsIn: first,
    text: 'Read.',
  });
  expect(promptsIn(out).map(recorded)).toEqual(model.requests.map(received));
});

test('twice the turns make twice the record, not four times', async () => {
  const { run } = await serve(
    ({ messages }) =>
      messages.length / 2 > Number(messages[1].content) ? 'Read.' : call('page', { n: messages.length }),
    { model: { contextTokens: 500_000 } },
    { tools: [page(10_000)] },
  );
  const [short, long] = await Promise.all(
    ['10', '20'].map(async (task) => sizeOf(await exported((await run({ task })).id))),
  );
  expect(long / short).toBeGreaterThan(1.7);
  expect(long / short).toBeLessThan(2.2);
});

test("Anthropic's prompts rebuild too, though it joins neighbouring messages", async () => {
  let id;
  const { url, requests } = await endpoint(async ({ body }, n) => {
    if (!body) return { status: 404, body: {} };
    if (n === 2) await perdure.steer(await until(() => id), 'Skip the index.');
    const use = (side) => ({ type: 'tool_use', id: `toolu_${n}${side}`, name: 'page', input: { n, side } });
    const content = n < 5 ? [use('a'), use('b')] : [{ type: 'text', text: 'Read.' }];
    const usage = { input_tokens: 10, output_tokens: 10 };
    return { body: { type: 'message', model: 'claude-x', content, stop_reason: 'end_turn', usage } };
  });
  const model = { provider: 'anthropic', baseUrl: url, stream: false, contextTokens: 100_000 };
  const { start } = await serve([], { model }, { tools: [page(3000)], rollOverAt: 1 });
  id = await start();
  expect((await perdure.wait(id)).answer).toBe('Read.');

  const out = await exported(id);
  const sent = requests.flatMap(({ body }) => (body ? { system: body.system, messages: body.messages } : []));
  expect(JSON.stringify(sent.at(-1))).toContain('Skip the index.');
  expect(promptsIn(out).map(({ system, messages }) => ({ system, messages }))).toEqual(sent);
  const calls = namesIn(out, 'calls');
  expect(read(out, calls.at(-1))).toMatchObject({ systemAsIn: calls[0], startsWith: { file: calls.at(-2) } });
});

test("a fork's record holds the inherited prompts and its own", async () => {
  const { run, model } = await serve(
    ({ messages }) => (messages.length < 8 ? call('page', { n: messages.length }) : 'Read.'),
    { instructions: LONG_INSTRUCTIONS },
    { tools: [page(100)], rollOverAt: 1 },
  );
  const { id } = await run();
  const original = model.requests.splice(0);
  const fork = await perdure.fork(id, { at: 5, steer: 'Be brief.' });
  await perdure.wait(fork);
  const out = await exported(fork);
  expect(promptsIn(out).map(recorded)).toEqual([...original.slice(0, 2), ...model.requests].map(received));
  expect(namesIn(out, 'calls').map((file) => read(out, file).inherited ?? false)).toEqual([
    true,
    true,
    false,
    false,
  ]);
  expect(read(out, 'meta.json')).toMatchObject({ forkedFrom: { id, at: 5 }, missingSteps: 0 });
});

test('steps that Temporal has deleted are counted, and never replace a record that has them', async () => {
  const { run, model } = await serve(
    ({ messages }) => (messages.length < 8 ? call('page', { n: messages.length }) : 'Read.'),
    {},
    { tools: [page(100)], rollOverAt: 1 },
  );
  const { id } = await run();
  const whole = await exported(id);
  const { temporal } = perdure;
  const query = `WorkflowId = "${id}"`;
  await until(async () => (await temporal.workflow.count(query)).count >= 8);
  const executions = [];
  for await (const one of temporal.workflow.list({ query })) executions.push(one);
  for (const { runId } of executions.sort((a, b) => a.startTime - b.startTime).slice(0, 3)) {
    const execution = { workflowId: id, runId };
    await temporal.workflowService.deleteWorkflowExecution({
      namespace: 'default',
      workflowExecution: execution,
    });
    await until(() =>
      temporal.workflow
        .getHandle(id, runId)
        .fetchHistory()
        .then(
          () => false,
          () => true,
        ),
    );
  }

  const { out, warnings } = await perdure.export(id, { out: folder() });
  expect(warnings).toEqual(['Temporal has deleted 2 of the early steps']);
  expect(read(out, namesIn(out, 'calls').at(-1))).toMatchObject({ text: 'Read.' });
  const { messages, tools } = model.requests.at(-1);
  expect(await perdure.step(id, 7)).toMatchObject({ messages, tools: { length: tools.length } });
  await expect(perdure.step(id, 1)).rejects.toThrow(/Step 1 .* is gone/);
  await expect(perdure.export(id, { out: whole })).rejects.toThrow('steps that Temporal has since deleted');
});
