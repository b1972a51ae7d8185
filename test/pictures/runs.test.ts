import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { STRATEGY_NAMES } from '../../src/core/strategies.js';
import { folder, lastOf, perdure, serve } from '../support/harness.js';
import { hashOf, picturesIn, png } from '../support/pictures.js';
import { objectsIn } from '../support/store.js';
import { project } from '../support/project.js';
import { screenshotJob } from '../support/screenshots.js';
import { PRODUCT, PRODUCT_TASK, productScript } from '../support/strategy-scripts.js';
import { strictService } from '../support/strict-service.js';

const root = folder({ 'fake.png': '<html>404</html>', 'notes.txt': 'Notes' });
const [a, b, c] = ['a', 'b', 'c'].map((name) => {
  writeFileSync(join(root, `${name}.png`), png(name));
  return hashOf(png(name));
});
const files = [join(root, 'a.png')];
const read = (...paths) => ({ calls: paths.map((path) => ({ name: 'read_file', arguments: { path } })) });
const seeing = (more = {}) => ({
  model: { images: true },
  tools: { files: { root } },
  store: folder(),
  ...more,
});
const warningsOf = ({ steps }) => steps.flatMap(({ warnings = [] }) => warnings);

test.for(['chat', 'responses', 'anthropic'])(
  '%s gets screenshots through batches and rollovers, and no history holds their bytes',
  async (protocol) => {
    const { script, file, sent, hashes, check } = screenshotJob(22, 40, 30);
    const { models, served, refused } = await strictService(script);
    const model = { ...models[protocol], ...(protocol === 'chat' && { effort: 'none' }) };
    const { run } = await serve([], { ...file, model }, { rollOverAt: 100 });
    const { id, answer, steps } = await run();
    expect([answer, refused]).toEqual(['Seen them all', []]);
    sent.splice(0, Infinity, ...served.map(({ body }) => picturesIn(body)));
    expect(await check(id)).toMatchObject({ batches: 1, executions: expect.toSatisfy((count) => count > 1) });

    const { body } = served.at(-1);
    const withHashes = (json) =>
      hashes.reduce((text, hash, n) => text.replace(png(n).toString('base64'), `sha256:${hash}`), json);
    const { messages } = await perdure.step(id, steps.at(-1).n);
    expect(messages).toEqual(JSON.parse(withHashes(JSON.stringify(body.input ?? body.messages))));
    expect(JSON.stringify(messages)).toContain(
      '[Picture 0.png (PNG, 40 x 30). It is left out to make room.]',
    );
  },
);

test('on chat completions, pictures follow all results of a turn; a false picture is an error', async () => {
  const { run, model } = await serve([read('b.png', 'fake.png', 'c.png'), 'Done'], seeing());
  const { steps } = await run({ files });
  const { messages } = model.requests[1];
  expect(messages.slice(1).map((message) => [message.role, picturesIn(message)])).toEqual([
    ['user', [a]],
    ['assistant', []],
    ['tool', []],
    ['tool', []],
    ['tool', []],
    ['user', [b, c]],
  ]);
  expect(steps[2]).toMatchObject({
    status: 'error',
    result: expect.stringMatching(/^fake.png is not a picture/),
  });
});

test("every strategy shows each of its calls the task's picture", async () => {
  let script;
  const asText = (content) => (Array.isArray(content) ? content.at(-1).text : content);
  const { run, model } = await serve(
    (request) =>
      script({
        ...request,
        messages: request.messages.map((one) => ({ ...one, content: asText(one.content) })),
      }),
    { model: { images: true }, store: folder() },
  );
  for (const strategy of STRATEGY_NAMES) {
    script = productScript(strategy);
    expect([strategy, (await run({ strategy, task: PRODUCT_TASK, files })).answer]).toEqual([
      strategy,
      PRODUCT,
    ]);
  }
  expect(model.requests.map(({ messages }) => picturesIn(messages))).toEqual(model.requests.map(() => [a]));
});

test("react sees an MCP server's picture, and so do a fork and a continued run", async () => {
  const server = createRequire(import.meta.url).resolve(
    '@modelcontextprotocol/server-everything/dist/index.js',
  );
  const tools = { mcp: { all: { command: process.execPath, args: [server], tools: ['get-tiny-image'] } } };
  const script = [
    'Thought: Look.\nAction: get-tiny-image\nAction Input: {}',
    ...Array(3).fill('Final Answer: A logo'),
  ];
  const { run, model } = await serve(script, seeing({ strategy: 'react', tools }));
  const { id, steps } = await run({ files });
  await perdure.wait(await perdure.fork(id, { at: 3 }));
  await run({ continue: id, task: 'And its colour?' });
  const both = [a, steps[1].attachments[0].sha256];
  expect(model.requests.map(({ messages }) => picturesIn(messages))).toEqual([[a], both, both, both]);
  // A tenant's store does not hold them.
  await expect(perdure.fork(id, { at: 3, tenant: 'acme' })).rejects.toThrow('belong to no tenant');
  await expect(run({ continue: id, task: 'And?', tenant: 'acme' })).rejects.toThrow('belong to no tenant');
});

test('a model that takes no pictures gets a description, and the user one warning', async () => {
  const { run, model } = await serve([read('notes.txt'), 'Done'], seeing({ model: {} }));
  expect(warningsOf(await run({ files }))).toEqual([expect.stringContaining('set model.images to true')]);
  expect(lastOf(model.requests[0])).toMatch(
    /^Do the task.\n\[Picture a.png \(PNG, 40 x 30\). It is not shown/,
  );
});

test('a picture that is missing or refused becomes a description, and later ones are shown', async () => {
  const file = seeing();
  const turns = [read('b.png'), read('c.png'), 'Done'];
  const { run, model } = await serve(({ messages }) => {
    if (picturesIn(messages).includes(b))
      return { status: 400, body: { error: { message: 'Could not process image' } } };
    for (const path of objectsIn(file.store)) if (path.endsWith(a)) rmSync(path);
    return turns.shift();
  }, file);
  const ended = await run({ files });
  expect(model.requests.map(({ messages }) => picturesIn(messages))).toEqual([[a], [b], [], [c]]);
  expect(ended.steps.at(-1).warnings).toEqual([
    expect.stringMatching(/^Picture a.png .* missing from the store/),
    expect.stringMatching(/^Picture b.png .* Could not process image/),
  ]);
  expect((await perdure.step(ended.id, 5)).messages[1]).toEqual(model.requests[3].messages[1]);
});

test('a store that cannot be written refuses a start, and costs a tool only its picture', async () => {
  const { run, start } = await serve([read('b.png'), 'Done'], seeing({ store: join(root, 'notes.txt') }));
  await expect(start({ files })).rejects.toThrow(/The store .*notes.txt cannot be written/);
  expect((await run()).steps[1]).toMatchObject({
    status: 'ok',
    result: expect.stringContaining('No picture is shown'),
  });
});

test('pictures count toward the budget and the window', async () => {
  const large = ['d', 'e', 'f'].map((name) => {
    writeFileSync(join(root, `${name}.png`), png(name, 1120, 1120));
    return join(root, `${name}.png`);
  });
  const { run, model } = await serve(
    () => 'Done',
    seeing({ tools: {}, model: { images: true, contextTokens: 10_000 } }),
  );
  expect((await run({ files: large.slice(0, 1), budget: { tokens: 1500 } })).status).toBe('paused');
  expect((await run({ budget: { tokens: 1500 } })).status).toBe('completed');
  expect(warningsOf(await run({ files: large }))).toEqual([expect.stringContaining('did not fit')]);
  expect(model.requests.map(({ messages }) => picturesIn(messages).length)).toEqual([0, 2]);
});

test('without a workspace --file takes only pictures; inspect names them, and an export keeps them', async () => {
  const file = seeing();
  const { id, run, on, model } = await project([read('b.png'), 'Done'], file);
  const faults = {
    'fake.png': /its bytes are not PNG/,
    'notes.txt': /has no workspace to put it in/,
    'none.png': /no such file/,
  };
  for (const [name, fault] of Object.entries(faults))
    expect(await run(['--file', join(root, name)])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(fault),
    });
  expect(await run(['--file', files[0], '--file', join(root, 'c.png')])).toMatchObject({
    code: 0,
    stdout: 'Done\n',
  });
  expect(picturesIn(model.requests[1].messages)).toEqual([a, c, b]);
  const { stdout } = await on('inspect', ['--step', '3']);
  expect(stdout.match(/(?<=base64,)[^"]+/g)).toEqual([a, c, b].map((hash) => `sha256:${hash}`));

  const { out: redacted } = await perdure.export(id, { out: folder(), redact: true });
  expect(existsSync(join(redacted, 'attachments'))).toBe(false);
  for (const name of ['report.html', 'meta.json', `calls/${readdirSync(join(redacted, 'calls'))[1]}`])
    expect(readFileSync(join(redacted, name), 'utf8')).not.toMatch(new RegExp(`[abc]\\.png|${a}|${b}`));

  const { out } = await perdure.export(id, { out: folder() });
  rmSync(file.store, { recursive: true });
  expect((await perdure.export(id, { out })).warnings).toEqual([]);
  const shown = readFileSync(join(out, 'report.html'), 'utf8').match(/(?<=src=")[^"]+/g);
  expect(shown.map((name) => hashOf(readFileSync(join(out, name))))).toEqual([a, c, b]);
  expect((await perdure.export(id, { out: folder() })).warnings).toEqual([
    expect.stringMatching(/^3 of the pictures/),
  ]);
});
