// How a run ends: checks, late steering, limits and repeats.
import { describe, expect, test } from 'vitest';
import { STRATEGY_NAMES } from '../../src/core/strategies.js';
import { call, folder, lastOf, latch, perdure, serve, until } from '../support/harness.js';
import { PRODUCT_TASK, productScript, textOf } from '../support/strategy-scripts.js';

const sum = (expression) => call('evaluate_expression', { expression });
const json = (value) => ({ json: value });
const exact = { id: 'exact', command: 'grep -q 42 || { echo "not forty-two"; exit 1; }' };
const passes = ({ verdicts }) => verdicts.map(({ pass }) => pass);

describe('checks', () => {
  test('that always fail end every strategy at a limit, with verdicts', async () => {
    const cwd = folder({
      'own.ts': `
        import { defineStrategy } from 'perdure/workflows';
        export const mine = defineStrategy({ run: async () => ({ answer: 'Trust me', stopReason: 'answered' }) });`,
    });
    const checks = [{ id: 'never', command: 'false' }];
    const { run } = await serve(productScript(), { checks, workflows: 'own.ts' }, { cwd });
    const strategies = [...STRATEGY_NAMES, 'mine'];
    const runs = await Promise.all(strategies.map((strategy) => run({ strategy, task: PRODUCT_TASK })));
    for (const { strategy, stopReason, verdicts } of runs) {
      expect(stopReason, strategy).toBe(strategy === 'revise' ? 'no_progress' : 'max_iterations');
      expect(verdicts.at(-1), strategy).toMatchObject({ pass: false, failures: [{ rule: 'never' }] });
    }
    const counts = Object.fromEntries(runs.map(({ strategy, verdicts }) => [strategy, verdicts.length]));
    expect(counts).toMatchObject({ 'tool-loop': 4, 'plan-execute': 4, 'chain-of-thought': 1, mine: 4 });

    const skipped = await run({ strategy: 'revise', options: { critic: false }, task: PRODUCT_TASK });
    expect(skipped).toMatchObject({ stopReason: 'unchecked', verdicts: [] });
  });

  test('give their failures to the model, which goes on, also across rollovers', async () => {
    const finish = call('finish_step', { status: 'done', result: 'It is 41' });
    const cases = {
      'tool-loop': ['41', sum('6*7'), '42'],
      react: ['Final Answer: 41', 'Action: evaluate_expression[6*7]', 'Final Answer: 42'],
      'plan-execute': [json({ steps: ['Guess'] }), finish, '41', sum('6*7'), '42'],
      'self-ask': [json({ next: 'answer', text: '41' }), sum('6*7'), '42'],
    };
    const { run, model } = await serve(Object.values(cases).flat(), { checks: [exact] }, { rollOverAt: 1 });
    for (const strategy of Object.keys(cases)) {
      const ended = await run({ strategy });
      expect([ended.answer, ended.stopReason, passes(ended)]).toEqual(['42', 'answered', [false, true]]);
      expect(ended.steps.filter(({ kind }) => kind === 'check')).toHaveLength(2);
      const told = model.requests.at(-2).messages.slice(-2);
      expect(told.map(({ content }) => content).join('\n')).toMatch(/41\n[^]*exact: not forty-two/);
    }
  });

  test('that ran out of tries get more in a fork', async () => {
    const { run } = await serve(['1', '2', '3', '4', '42'], { checks: [exact] });
    const { id, stopReason } = await run();
    expect(stopReason).toBe('max_iterations');
    const fork = await perdure.wait(await perdure.fork(id, {}));
    expect([fork.answer, fork.stopReason]).toEqual(['42', 'answered']);
  });

  test('stay hidden from a strategy that an eval scores by them', async () => {
    const { agent, run, model } = await serve(['41'], { checks: [exact] });
    agent.scoredByChecks = true;
    expect(await run()).toMatchObject({ answer: '41', stopReason: 'answered', steps: [{ kind: 'model' }] });
    expect(textOf(model.requests[0])).not.toContain('exact');
  });
});

test('steering that comes during the last model call is heard', async () => {
  let held;
  const { start, model } = await serve(async (request) => {
    if (textOf(request).includes('In French')) return request.stop ? 'Final Answer: Bonjour' : 'Bonjour';
    await held.opened;
    return request.stop ? 'Final Answer: Hello' : 'Hello';
  });
  for (const strategy of ['tool-loop', 'react', 'chain-of-thought']) {
    held = latch();
    const asked = model.requests.length;
    const id = await start({ strategy });
    await until(() => model.requests.length > asked);
    await perdure.steer(id, 'In French');
    held.open();
    expect(await perdure.wait(id), strategy).toMatchObject({ answer: 'Bonjour', stopReason: 'answered' });
    expect(textOf(model.requests.at(-1))).toMatch(/Hello[^]*In French/);
  }
});

test('the model is told when few turns are left', async () => {
  const { run, model } = await serve((request, n) => (request.tools ? sum(`${n}+1`) : 'Out of turns'));
  expect(await run({ options: { maxIterations: 10 } })).toMatchObject({ stopReason: 'max_iterations' });
  const warnings = model.requests.map((request) => /Turns left.*: (\d+)/.exec(lastOf(request))?.[1]);
  expect(warnings.slice(6, 10)).toEqual([undefined, undefined, '2', '1']);
});

test('a cycle of two calls gets a hint, and then ends the run with no_progress', async () => {
  const { run, model } = await serve((request, n) => (request.tools ? sum(n % 2 ? '1+1' : '2+2') : 'Stuck'));
  expect(await run({ options: { maxIterations: 24 } })).toMatchObject({
    stopReason: 'no_progress',
    usage: { toolCalls: 10 },
  });
  expect(model.requests.findIndex((request) => lastOf(request).includes('already'))).toBe(4);
});
