import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { argumentsFault, runTool, specOf } from '../../activities/tools/run-tool.js';
import { OutcomeUnknown, RESULT_LIMIT } from '../../src/core/tools.js';

const tide = (fields) => ({ name: 'tide', description: 'Tides', run: () => 'ok', ...fields });
const run = (fields, args = {}, signal = new AbortController().signal) =>
  runTool(tide(fields), args, { signal, idempotencyKey: 'key-1' });
const returning = (value) => run({ run: () => value });
const portSchema = {
  type: 'object',
  properties: { port: { type: 'string', description: 'A port' }, days: { type: 'integer', default: 1 } },
  required: ['port'],
};
const portZod = (zod) => zod.object({ port: zod.string().describe('A port'), days: zod.int().default(1) });
// The CommonJS build shares no class with the one that the runner imports.
const otherZod = createRequire(import.meta.url)('zod');

test('drops only the nulls that the tool does not take', async () => {
  const input = z.object({ a: z.string().nullable(), b: z.string().optional(), c: z.string().nullish() });
  const { value } = await run({ input, run: (given) => given }, { a: null, b: null, c: null });
  expect(value).toEqual({ a: null, c: null });
});

describe.each([
  ['JSON Schema', { $schema: 'http://json-schema.org/draft-07/schema#', ...portSchema }],
  ['zod', portZod(z)],
  ['another copy of zod', portZod(otherZod)],
])('input as %s', (_kind, input) => {
  test('gives a compact schema', () => {
    expect(specOf(tide({ input }))).toEqual({ name: 'tide', description: 'Tides', input: portSchema });
  });

  test.each([[{}], [{ port: 3 }], ['Oban'], [null]])('refuses %j without running', async (args) => {
    const body = vi.fn();
    const fault = argumentsFault(tide({ input }), args);
    expect(fault).toContain('Call tide with {port: string, days?: integer}');
    expect(await run({ input, run: body }, args)).toEqual({ status: 'error', content: fault });
    expect(body).not.toHaveBeenCalled();
  });

  test('passes good arguments and the key', async () => {
    const args = { port: ' 42 ', days: 2 };
    expect(argumentsFault(tide({ input }), args)).toBeUndefined();
    const { value } = await run({ input, run: (given, context) => [given, context.idempotencyKey] }, args);
    expect(value).toEqual([args, 'key-1']);
  });
});

test('a tool with no input still has an object schema', () => {
  expect(specOf(tide()).input).toEqual({ type: 'object', properties: {} });
});

test('an asynchronous refinement is awaited', async () => {
  const input = z.object({ port: z.string().refine(async (port) => port === 'Oban', 'no such port') });
  expect(argumentsFault(tide({ input }), { port: 'Oban' })).toBeUndefined();
  expect((await run({ input }, { port: 'Perth' })).content).toContain('port: no such port');
});

describe('results', () => {
  const cycle = { name: 'a' };
  cycle.self = cycle;
  const shared = [1];

  test.each([
    ['text', 'say "hi"', 'say "hi"'],
    ['undefined', undefined, 'null'],
    ['odd numbers', [10n ** 20n, NaN, -Infinity], '["100000000000000000000","NaN","-Infinity"]'],
    ['a cycle', cycle, '{"name":"a","self":"[circular]"}'],
    ['a repeat that is no cycle', [shared, shared], '[[1],[1]]'],
    ['collections', new Map([['a', new Set([new Date(0)])]]), '{"a":["1970-01-01T00:00:00.000Z"]}'],
    ['bytes', { data: Buffer.alloc(5), gone: undefined }, '{"data":"[5 bytes]"}'],
  ])('%s', async (_name, value, content) => {
    expect(await returning(value)).toMatchObject({ status: 'ok', content });
  });

  test('plain JSON is written as JSON.stringify writes it', async () => {
    const agrees = fc.asyncProperty(fc.jsonValue(), async (value) => {
      expect((await returning([value])).content).toBe(JSON.stringify([value]));
    });
    await fc.assert(agrees, { seed: 3 });
  });

  test.each([
    ['text', (huge) => huge, 'START', 'END'],
    ['a field', (huge) => ({ out: huge, code: 1 }), '{"out":"START', 'END","code":1}'],
    ['a list', (huge) => [{ a: 1 }, ...Array(1000).fill(huge), { z: [2, 3] }], '[{"a":1},', '{"z":[2,3]}]'],
  ])('100 MB as %s keeps its head and tail', async (_name, wrap, head, tail) => {
    const { content, value } = await returning(wrap(`START${'x'.repeat(1e8)}END`));
    expect(content.length).toBeLessThanOrEqual(RESULT_LIMIT);
    expect([content.slice(0, head.length), content.slice(-tail.length)]).toEqual([head, tail]);
    expect(content).toContain('To read the rest');
    expect(value).toBeUndefined();
  });
});

describe('failures', () => {
  test.each([
    [new Error('no such port'), 'error', 'no such port'],
    [new Error('fetch failed', { cause: new Error('refused') }), 'error', 'fetch failed: refused'],
    ['plain text', 'error', 'plain text'],
    [{ code: 7 }, 'error', '{"code":7}'],
    [undefined, 'error', 'undefined'],
    [new OutcomeUnknown('the server died'), 'unknown', 'the server died'],
  ])('throw %#', async (thrown, status, content) => {
    expect(await run({ run: () => Promise.reject(thrown) })).toEqual({ status, content });
  });

  test('a huge message is clipped', async () => {
    const { content } = await run({ run: () => Promise.reject(new Error('x'.repeat(1e6))) });
    expect(content.length).toBeLessThanOrEqual(RESULT_LIMIT);
  });

  test.concurrent.each([
    ['read', 'error'],
    ['idempotent', 'unknown'],
    ['unsafe', 'unknown'],
    [undefined, 'unknown'],
  ])('a %s tool that never returns is abandoned as %s', async (effect, status) => {
    const result = await run({ effect, timeout: '20ms', run: () => new Promise(() => {}) });
    expect(result).toEqual({ status, content: 'tide timed out after 20ms', timedOut: true });
  });

  test('a limit longer than a timer can hold does not fire at once', async () => {
    expect((await run({ timeout: '90d', run: () => sleep(20, 'done') })).content).toBe('done');
  });

  test('a cancel is rethrown once the tool has cleaned up', async () => {
    const cancel = new AbortController();
    const reason = new Error('cancelled');
    let cleaned = false;
    const body = async (_args, { signal }) => {
      cancel.abort(reason);
      await sleep(10);
      cleaned = signal.aborted;
    };
    await expect(run({ run: body }, {}, cancel.signal)).rejects.toBe(reason);
    expect(cleaned).toBe(true);
  });

  test('a cancelled call never starts', async () => {
    const body = vi.fn();
    await expect(run({ run: body }, {}, AbortSignal.abort('gone'))).rejects.toBe('gone');
    expect(body).not.toHaveBeenCalled();
  });
});
