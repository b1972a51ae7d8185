import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connectMcp } from '../../activities/tools/mcp/index.js';
import { offeredSchema } from '../../activities/model/protocols/tool-schema.js';
import { UsageError } from '../../src/core/errors.js';
import { OutcomeUnknown, TOOL_NAME } from '../../src/core/tools.js';
import { caller, folderWith } from './calling.js';
import { expectEnded, pidIn } from './processes.js';

const SERVER = join(import.meta.dirname, 'odd-mcp-server.mjs');
const env = { PATH: process.env.PATH, ODD_TOKEN: 'secret-token' };
const tool = (name: string, more = {}) => ({ name, inputSchema: { type: 'object' }, ...more });

async function connect(pages: unknown[][], config: any = {}, taken = new Set<string>()) {
  const dir = folderWith();
  const settings = { command: process.execPath, args: [SERVER], ...config };
  settings.env = { PAGES: JSON.stringify(pages), ...config.env };
  const box = await connectMcp('odd', settings, { dir, env, taken });
  onTestFinished(() => box.close!());
  return { ...box, dir, call: caller(box.tools), calls: () => readFileSync(join(dir, 'calls'), 'utf8') };
}

test('names from every page become valid and distinct, and map back', async () => {
  const names = [
    'port.list',
    'port_list',
    'port/list',
    `${'t'.repeat(70)}1`,
    `${'t'.repeat(70)}2`,
    'read_file',
  ];
  const taken = new Set(['read_file']);
  const { tools, call } = await connect(
    names.map((name) => [tool(name)]),
    {},
    taken,
  );
  const offered = tools.map(({ name }) => name);
  expect(offered.filter((name) => TOOL_NAME.test(name) && taken.has(name))).toHaveLength(6);
  expect([offered[1], offered[5]]).toEqual(['port_list', 'odd_read_file']);
  expect(await Promise.all(offered.map((name) => call(name)))).toEqual(names);
});

test('a bad tool is a warning', async () => {
  const broken = tool('broken', { inputSchema: { properties: { a: { $ref: '#/nowhere' } } } });
  const scalar = tool('scalar', { inputSchema: { type: 'string' } });
  const { tools, warnings } = await connect([[broken, null, scalar, tool('good'), tool('good')]]);
  expect(tools.map(({ name }) => name)).toEqual(['good']);
  expect(warnings!.map((warning) => /^MCP server "odd": (.*) is left out/.exec(warning)![1])).toEqual([
    'tool "broken"',
    'a tool',
    'tool "scalar"',
    'tool "good"',
  ]);
});

test('objects gain properties and arrays gain items', () => {
  expect(offeredSchema({ type: 'object' })).toEqual({ type: 'object', properties: {} });
  expect(
    offeredSchema({ properties: { ports: { type: 'array' }, all: { items: { type: 'object' } } } }),
  ).toEqual({
    type: 'object',
    properties: { ports: { type: 'array', items: {} }, all: { items: { type: 'object', properties: {} } } },
  });
});

test('the properties behind a root union or reference are offered', () => {
  const $defs = { port: { properties: { by: { const: 'port' }, port: {} }, required: ['port'] } };
  expect(offeredSchema({ $ref: '#/$defs/port', $defs })).toMatchObject($defs.port);
  expect(offeredSchema({ $ref: '#/$defs/a~1b', $defs: { 'a/b': $defs.port } })).toMatchObject($defs.port);
  expect(
    offeredSchema({ oneOf: [{ $ref: '#/$defs/port' }, { properties: { by: { const: 'code' } } }], $defs }),
  ).toEqual({
    type: 'object',
    properties: { by: { anyOf: [{ const: 'port' }, { const: 'code' }] }, port: {} },
    $defs,
  });
});

test('a root union is not offered, but is enforced', async () => {
  const plain = { type: 'object', properties: { port: { type: 'string' }, code: { type: 'string' } } };
  const anyOf = [{ required: ['port'] }, { required: ['code'] }];
  const inputSchema = { $schema: 'http://json-schema.org/draft-07/schema#', ...plain, anyOf };
  const { tools, call, calls } = await connect([[tool('tide', { inputSchema })]]);
  expect(tools[0]!.input).toEqual(plain);
  await expect(call('tide')).rejects.toThrow(/required property 'port'/);
  await call('tide', { code: 'x' });
  expect(calls()).toBe('tide\n');
});

test('effects come from the agent file, else from annotations', async () => {
  const hinted = (name: string, hint: string) => tool(name, { annotations: { [hint]: true } });
  const listed = [
    hinted('a', 'readOnlyHint'),
    hinted('b', 'idempotentHint'),
    tool('c'),
    tool('get/d'),
    hinted('get/e', 'readOnlyHint'),
  ];
  const { tools, warnings } = await connect([listed], {
    effects: { 'get*': 'read', get_e: 'unsafe', typo: 'read' },
  });
  expect(tools.map(({ effect }) => effect)).toEqual(['read', 'idempotent', 'unsafe', 'read', 'unsafe']);
  expect(warnings).toEqual([expect.stringContaining('"typo"')]);
});

test('errors are errors, and hold no key', async () => {
  const { call } = await connect([[tool('a')]], { env: { TOKEN: '${ODD_TOKEN}' } });
  const result = { isError: true, content: [{ type: 'text', text: 'bad secret-token' }] };
  await expect(call('a', { reply: { result } })).rejects.toEqual(new Error('bad [ODD_TOKEN]'));
  await expect(call('a', { reply: { error: { code: -32000, message: 'busy' } } })).rejects.toEqual(
    new Error('MCP error -32000: busy'),
  );
  expect(await call('a', { reply: { result: { structuredContent: { n: 1 } } } })).toBe('{"n":1}');
});

test.each([
  ['Found 2 boats.', { boats: ['Heron', 'Tern'] }, 'Found 2 boats.\n{"boats":["Heron","Tern"]}'],
  ['{ "b": 2, "a": 1 }', { a: 1, b: 2 }, '{ "b": 2, "a": 1 }'],
  ['Heron', { result: 'Heron' }, 'Heron'],
  ['Made', { id: '#1234567890123456789' }, 'Made\n{"id":"1234567890123456789"}'],
  ['{"id":1234567890123456789}', { id: '#1234567890123456789' }, '{"id":1234567890123456789}'],
])(
  'beside the text %j, structured content is shown unless it is the same',
  async (text, structuredContent, shown) => {
    const { call } = await connect([[tool('a')]]);
    const result = { content: [{ type: 'text', text }], structuredContent };
    expect(await call('a', { reply: { result } })).toBe(shown);
    await expect(call('a', { reply: { result: { ...result, isError: true } } })).rejects.toEqual(
      new Error(shown),
    );
  },
);

test('tools chooses among those of a server', async () => {
  const broken = tool('broken', { inputSchema: { type: 'string' } });
  const listed = [
    ...['git_diff', 'git_diff_staged', 'git_push', 'port.list', 'odd'].map((name) => tool(name)),
    broken,
  ];
  const { tools, warnings } = await connect([listed], { tools: ['git_diff*', 'port_list', 'odd_*'] });
  expect(tools.map(({ name }) => name)).toEqual(['git_diff', 'git_diff_staged', 'port_list']);
  expect(warnings).toEqual([expect.stringContaining('tools names "odd_*"')]);
});

test('a schema in an older dialect costs no tool', async () => {
  const properties = { slot: { pattern: '^\\d\\:\\d$' }, qty: { minimum: 0, exclusiveMinimum: true } };
  const { call, warnings } = await connect([[tool('a', { inputSchema: { properties } })]]);
  expect([warnings, await call('a', { slot: '9:3', qty: 3 })]).toEqual([[], 'a']);
});

test('variables in arguments are filled in, or passed on with a warning', async () => {
  const given = ['${PATH}/a', '${env:PATH}', '${UNSET:-b}', '$${PATH}', '${UNSET}', '${input:key}'];
  const { call, warnings } = await connect([[tool('a')]], { args: [SERVER, ...given] });
  expect(await call('a', { argv: true })).toBe(
    `${env.PATH}/a ${env.PATH} b \${PATH} \${UNSET} \${input:key}`,
  );
  expect(warnings).toEqual(given.slice(-2).map((text) => expect.stringContaining(`${text} is passed on`)));
});

test('an unsafe call that a death cuts has an unknown outcome and is not sent again', async () => {
  const { call, calls } = await connect([[tool('pay'), tool('next')]]);
  await expect(call('pay', { die: 'once' })).rejects.toThrow(OutcomeUnknown);
  expect(await call('next')).toBe('next');
  expect(calls()).toBe('pay\nnext\n');
});

test.each(['read', 'idempotent'])('a cut %s call is tried once more', async (effect) => {
  const { call, calls } = await connect([[tool('a')]], { effects: { a: effect } });
  expect(await call('a', { die: 'once' })).toBe('a');
  await expect(call('a', { die: 'always' })).rejects.toThrow(/"odd" failed during the call.*SIGKILL/);
  expect(calls()).toBe('a\n'.repeat(4));
});

test('a server that hangs for good is replaced', async () => {
  const { dir, call } = await connect([[tool('a')]], { timeout: '300ms' });
  const pid = await pidIn(join(dir, 'pid'));
  process.kill(pid, 'SIGSTOP');
  expect(await call('a')).toBe('a');
  await expectEnded(pid);
});

test('a huge message is refused, and the next call works', async () => {
  const { call } = await connect([[tool('a')]]);
  await expect(call('a', { size: 11 * 2 ** 20 })).rejects.toThrow(/over 10 MB/);
  expect(await call('a')).toBe('a');
});

test('closing ends a stubborn server behind a launcher, for good', async () => {
  const launcher = { command: 'sh', args: ['-c', '"$@"; true', 'sh', process.execPath, SERVER] };
  const box = await connect([[tool('a')]], { ...launcher, env: { STUBBORN: '1' } });
  const pid = await pidIn(join(box.dir, 'pid'));
  await box.close!();
  await expectEnded(pid);
  await expect(box.call('a')).rejects.toThrow(/was closed/);
});

test.each([
  [{ command: './missing' }, /"odd" cannot be used: .*missing.*Check its command/],
  [
    { command: 'sh', args: ['-c', 'echo bad $T >&2; exit 3'], env: { T: '${ODD_TOKEN}' } },
    /3: bad \[ODD_TOKEN\]/,
  ],
  [{ env: { T: '${UNSET}' } }, /"odd" needs the variable UNSET/],
])('a server that cannot start is a usage error: %j', async (config, message) => {
  const connecting = connect([], config);
  await expect(connecting).rejects.toThrow(UsageError);
  await expect(connecting).rejects.toThrow(message);
});
