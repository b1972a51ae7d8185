import fc from 'fast-check';
import { expect, test } from 'vitest';
import { emptyState, mistakeOf, noteId, startState } from '../../src/core/memory/reducer.js';
import { weightAt } from '../../src/core/memory/retention.js';
import { LIMITS, MAX_AMOUNT } from '../../src/core/memory/schema.js';
import { applySignal, DAY, event, failure, fix, fold, signature } from './events.js';

const first = (events) => fold(events).mistakes[0];
const times = (n, make) => Array.from({ length: n }, (_, i) => make(i));
const stored = (state) => startState(JSON.parse(JSON.stringify(state)));

test('a key counts once, wherever the state is carried over', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(9), { minLength: 1 }), fc.nat(10), (keys, cut) => {
      const events = keys.map((key) => failure(1, { key: `k${key}` }));
      const state = fold(events.slice(cut), stored(fold(events.slice(0, cut))));
      expect(state.mistakes[0].count).toBe(new Set(keys).size);
    }),
    { seed: 7 },
  );
});

test('the state is the same however events are batched, through eviction and the loss of old keys', () => {
  const events = times(6000, (i) =>
    failure((i * i) % 2999, { key: `k${i % 4500}`, error: 'e'.repeat(200), at: i }),
  );
  const whole = fold(events);
  expect(whole.keys).toHaveLength(4000);
  expect(whole.mistakes.length).toBeLessThan(1000);
  fc.assert(
    fc.property(fc.nat(6000), (cut) => {
      expect(fold(events.slice(cut), stored(fold(events.slice(0, cut))))).toEqual(whole);
    }),
    { seed: 7, numRuns: 5 },
  );
});

test('weight halves in 30 days, in whatever order events come, and the count stays', () => {
  const events = [failure(1, { at: 0 }), failure(1, { at: 30 * DAY })];
  for (const mistake of [first(events), first(events.toReversed())]) {
    expect(mistake.count).toBe(2);
    expect(weightAt(mistake, 60 * DAY)).toBeCloseTo(0.75);
  }
});

test.each([
  ['inferred', 'model', 'new'],
  ['model', 'operator', 'new'],
  ['model', 'model', 'new'],
  ['model', 'inferred', 'old'],
  ['operator', 'model', 'old'],
])('a fix from %s, then from %s: the %s one stands', (a, b, winner) => {
  expect(first([failure(1), fix(1, a, 'old'), fix(1, b, 'new')]).fix.text).toBe(winner);
});

test('a fix regresses only in a later turn of a run that was shown it', () => {
  const shown = [failure(1), fix(1, 'model'), failure(1, { run: 'b', turn: '1' }), failure(1, { run: 'c' })];
  expect(first([...shown, failure(1, { run: 'b', turn: '1' })]).fix.regressed).toBe(false);
  expect(first([...shown, failure(1, { run: 'b', turn: '2' })]).fix.regressed).toBe(true);
  expect(first([...shown, failure(1, { run: 'c' })]).fix.regressed).toBe(true);
});

test("a regressed fix yields to an inferred one, unless it is an operator's", () => {
  const after = (source) =>
    first([failure(1), fix(1, source), failure(1), failure(1), fix(1, 'inferred')]).fix;
  expect(after('model')).toMatchObject({ source: 'inferred', regressed: false });
  expect(after('operator')).toMatchObject({ source: 'operator', regressed: true });
});

test('forgetting takes one entry or all, and a retry brings nothing back', () => {
  const events = [failure(1), failure(2), event('noted', { text: 'hi', source: 'model' })];
  const state = fold(events);
  const forget = (target) => fold([event('forgot', { target }), ...events], state);
  expect(forget(signature(1))).toMatchObject({
    mistakes: [{ signature: signature(2) }],
    notes: [{ text: 'hi' }],
  });
  expect(forget(noteId('hi'))).toMatchObject({ mistakes: state.mistakes, notes: [] });
  expect({ ...forget(undefined), keys: [] }).toEqual(emptyState());
});

test('an import keeps the larger count and the better fix, and no future date', () => {
  const knowledge = fold([failure(1), failure(1), fix(1, 'model'), failure(2, { at: MAX_AMOUNT })]);
  const imported = event('imported', { knowledge });
  const state = fold([failure(1), fix(1, 'operator'), imported, { ...imported, key: 'again' }]);
  expect(state.mistakes).toMatchObject([
    { count: 2, fix: { source: 'operator' } },
    { count: 1, at: imported.at },
  ]);
});

test('a malformed signal changes nothing, and spoils no event beside it', () => {
  const state = fold([failure(1)]);
  fc.assert(
    fc.property(fc.jsonValue(), (junk) => applySignal(state, junk) === state),
    { seed: 7 },
  );
  const bad = [null, failure(1, { at: -1 }), failure(1, { error: 'x'.repeat(301) }), event('newer')];
  expect(applySignal(state, [...bad, failure(1)]).mistakes[0].count).toBe(2);
});

test('a state in another format is refused, not emptied', () => {
  expect(() => startState({ ...emptyState(), format: 2 })).toThrow(/memory format 1/);
});

test("eviction keeps what is frequent, recent or has an operator's fix", () => {
  const old = [
    failure(1, { at: 0 }),
    fix(1, 'operator'),
    failure(2, { at: 0 }),
    ...times(20, () => failure(3)),
  ];
  const flood = times(800, (i) => failure(100 + i, { error: 'e'.repeat(LIMITS.error) }));
  const state = fold([...old, ...flood]);
  const kept = (n) => mistakeOf(state, signature(n)) !== undefined;
  expect([1, 3, 899].map(kept)).toEqual([true, true, true]);
  expect([2, 100].map(kept)).toEqual([false, false]);
});

test('new mistakes still add up in a store full of frequent ones', () => {
  const mistakes = times(3000, (i) => ({ ...first([failure(100 + i)]), count: 9, weight: 9 }));
  const full = event('imported', { knowledge: { ...emptyState(), mistakes } });
  const state = fold([full, ...times(6, (i) => failure(i % 2))]);
  expect(state.mistakes.length).toBeLessThan(3000);
  expect([0, 1].map((n) => mistakeOf(state, signature(n)).count)).toEqual([3, 3]);
});

test('the largest events leave a valid state under 500 KB', () => {
  const text = (i, limit) => `${i}`.padEnd(limit, i % 2 ? '\u0001' : '漢');
  const outcome = (i) => ({ name: text(i % 100, LIMITS.name), ok: MAX_AMOUNT, failed: 1, ms: MAX_AMOUNT });
  const calls = times(4, (i) => ({ tool: text(i, LIMITS.name), args: text(i, LIMITS.args) }));
  const events = times(150, (i) => [
    failure(i, { ...calls[0], error: text(i, LIMITS.error) }),
    fix(i, 'operator', text(i, LIMITS.fix)),
    event('noted', { text: text(i, LIMITS.note), source: 'operator' }),
    event('finished', {
      model: outcome(i),
      tools: [outcome(0), outcome(i)],
      exemplar: { task: text(i, LIMITS.task), calls },
    }),
  ]).flat();
  const state = applySignal({ ...emptyState(), keys: times(4000, (i) => `${i}`.padEnd(16)) }, events);
  const bytes = Buffer.byteLength(JSON.stringify(state));
  expect(bytes).toBeGreaterThan(400_000);
  expect(bytes).toBeLessThan(500_000);
  expect(stored(state)).toEqual(state);
});
