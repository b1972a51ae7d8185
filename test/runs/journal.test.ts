import fc from 'fast-check';
import { expect, test } from 'vitest';
import { initialState, pack, unpack } from '../../src/core/checkpoint.js';
import { Scope } from '../../workflows/runtime/journal.js';
import { revise } from '../../workflows/strategies/revise.js';

const seeded = { seed: 20, numRuns: 150 };
const stored = (state) => unpack(JSON.parse(JSON.stringify(pack(state))));

const { program } = fc.letrec((tie) => ({
  program: fc.oneof(
    { maxDepth: 4, depthSize: 'large' },
    fc.record({ fails: fc.integer({ max: 5, min: 0 }).map((n) => n === 0) }),
    fc.record({
      kind: fc.constantFrom('phase', 'all', 'loop', 'catch'),
      parts: fc.array(tie('program'), { maxLength: 3 }),
    }),
  ),
}));

async function interpret(scope, { kind, parts, fails }, effect) {
  const inner = (part) => (within) => interpret(within, part, effect);
  if (!kind)
    return scope.run(
      'leaf',
      async ({ path }) => (await effect(path), fails ? Promise.reject(new RangeError(path)) : path),
    );
  if (kind === 'all') return scope.all(parts.map((part) => ({ label: 'branch', body: inner(part) })));
  if (kind === 'loop') {
    return scope.loop('round', [], async (within, results, n) =>
      n > parts.length ? { done: results } : { next: [...results, await inner(parts[n - 1])(within)] },
    );
  }
  const results = [];
  for (const part of parts) {
    const work = scope.run('phase', inner(part));
    results.push(await (kind === 'catch' ? work.catch(({ name, message }) => `${name} ${message}`) : work));
  }
  return results;
}

/** Runs a program from the top again and again, each time from the stored journal and for `quota` effects. */
async function play(tree, quota) {
  const effects = [];
  for (let state = initialState({}, ''); ; state = stored(state)) {
    let left = quota;
    const effect = (path) => (left-- > 0 ? effects.push(path) : new Promise(() => {}));
    const ended = interpret(new Scope(state.journal), tree, effect).then(
      (value) => ({ value }),
      ({ message }) => ({ message }),
    );
    const end = await Promise.race([ended, new Promise((resolve) => setImmediate(resolve))]);
    if (end) return { end, effects: effects.sort((a, b) => a.localeCompare(b)) };
  }
}

test('any program does each effect once and ends alike, wherever it is rolled over', () =>
  fc.assert(
    fc.asyncProperty(program, fc.integer({ min: 1, max: 4 }), async (tree, quota) => {
      const whole = await play(tree, Infinity);
      expect(new Set(whole.effects).size).toBe(whole.effects.length);
      expect(await play(tree, quota)).toEqual(whole);
    }),
    seeded,
  ));

test('a checkpoint gives back any JSON, and stores what is shared once', () => {
  const tricky = fc.oneof(
    fc.jsonValue(),
    fc.dictionary(fc.constantFrom('$', '__proto__', 'a'), fc.jsonValue()),
  );
  fc.assert(
    fc.property(tricky, (value) => {
      const state = { a: value, b: [value, { $: 0 }] };
      expect(JSON.stringify(stored(state))).toBe(JSON.stringify(state));
    }),
    seeded,
  );
  const text = 'x'.repeat(1000);
  expect(JSON.stringify(pack({ a: [{ text }], b: [{ text }, text] })).length).toBeLessThan(1200);
});

test('a loop keeps only its current state', async () => {
  const entry = { label: '' };
  const sizes = new Set();
  await new Scope(entry).loop('round', 0, async (scope, _state, n) => {
    await scope.run('leaf', async () => 'result');
    if (n >= 1000) sizes.add(JSON.stringify(entry).length);
    return n < 2000 ? { next: 0 } : { done: n };
  });
  expect(sizes.size).toBe(1);
});

test('what a rollover would lose is refused', async () => {
  const scope = new Scope({ label: '' });
  await expect(scope.run('map', async () => ({ seen: new Map() }))).rejects.toThrow('not plain JSON');
  await expect(scope.run('outer', () => scope.run('inner', async () => 1))).rejects.toThrow(
    'while it was busy',
  );
  const list = await scope.run('list', async () => [1]);
  expect(() => list.push(2)).toThrow(TypeError);
  await expect(
    new Scope({ label: '', children: [{ label: 'old' }] }).run('new', async () => 1),
  ).rejects.toThrow('deterministic');
});

test("a change to the steps of a user's check is not taken for a crashed check", async () => {
  const agentAt = (scope) => ({
    phase: (label, body) => scope.run(label, (inner) => body(agentAt(inner))),
    loop: (label, first, body) => scope.loop(label, first, (inner, ...rest) => body(agentAt(inner), ...rest)),
    keep: async () => {},
  });
  const check = { label: 'check', children: [{ label: 'old' }] };
  const journal = { label: '', children: [{ label: 'produce' }, { label: 'draft', children: [check] }] };
  const own = { produce: () => 'A', check: (agent) => agent.phase('new', async () => ({ failures: [] })) };
  await expect(revise(agentAt(new Scope(journal)), { maxIterations: 1, critic: true }, own)).rejects.toThrow(
    'did "new" where it had done "old"',
  );
});
