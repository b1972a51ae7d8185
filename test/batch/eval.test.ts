import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { score } from '../../src/eval/score.js';
import { cellsOf, summarise } from '../../src/eval/summary.js';
import { NO_USAGE } from '../../src/core/usage.js';
import { call, cli, folder, lastOf, scripted, unique, until } from '../support/harness.js';

describe('scoring', () => {
  it.each([
    ['She makes $1,018.', 'Janet sells 9 eggs.\n#### 1,018'],
    ['3 + 4 = 7, so 18.00 in all', '18'],
    ['It is −5.', '-5'],
    ['a loss: -$5', '−5'],
    ['\\boxed{\\$70{,}000}', '70000'],
    ['42 m^2 of CO2', '42'],
    ['7784.396928 km', '7784.4'],
    ['about .5', '0.50'],
    ['so...18', '18'],
    ['1.2e3', '1,200'],
    ['0.00000012', '1e-7'],
    ['12345678901234567891', '12345678901234567891'],
    ['  STRASSE\n', 'Straße'],
    ['**42** (6 boxes of 7)', '42'],
    ['42, not 41', '42'],
    ['The answer is 42. I checked it 3 times.', '42'],
    ['**Step 1:** take 6\n**Final answer:**\n42\nThat took 2 steps.', '42'],
    ['Answer: 6 * 7 = 42', '42'],
    ['42\n\nThere are 6 boxes of 7.', '42'],
    ['With 6 boxes of 7 she has 42 eggs.', '42', 'She has 6 boxes of 7 eggs. How many eggs?'],
    ['She does not have 50 but 42.', '42'],
    ['\\boxed{\\frac{1}{8}}', '0.125'],
    ['0.5', '1/2'],
    ['-3.75', '(3.75)'],
    ['-3.75', '3.75-'],
    ['(3)', '(3)'],
    ['12.5', '１２．５'],
    ['12.5', '12,5'],
    ['Es sind 12,50 €.', '12.5'],
    ['It is 1250.', '1 250'],
    ['1\u202f250,5', '1.250,5'],
    ['It rose by 12%.', '12 %'],
    ['1,2,3', '1,2,3'],
    ['The answer is 42, so she has 8 left.', '42'],
    ['The answer is 42 since 50 - 42 = 8', '42'],
    ['**Paris**.', 'Paris'],
    ['Not Lyon.\nAnswer: Paris', 'Paris'],
  ])('takes %j for %j', (answer, expected, task = '') =>
    expect(score(answer, expected, task)).toBe('correct'),
  );

  it.each([
    ['41, not 42', '42'],
    ['41 rather than 42', '42'],
    ["It isn't 42.", '42'],
    ['1/42', '42'],
    ['\\frac{1}{42}', '42'],
    ['1/0', '0'],
    ['**41** (one short of 42)', '42'],
    ['The answer is 41. Some say 42.', '42'],
    ['18.4', '18'],
    ['5', '-5'],
    ['-5', '5'],
    ['7784', '7784.4'],
    ['3.14', '3.142'],
    ['12,5', '5'],
    ['12345678901234567890', '12345678901234567891'],
    ['no idea', '0'],
    ['66', 'Route 66'],
    ['Parisian', 'Paris'],
  ])('refuses %j for %j', (answer, expected) => expect(score(answer, expected, '')).toBe('wrong'));

  it.each([
    ['18, or perhaps 19', '18'],
    ['18, or perhaps 19', '19'],
    ['pages 10-15', '15'],
    ['1,2,3', '3'],
    ['**41** or **42**', '42'],
    ['She has 42 eggs. That fills 6 boxes.', '42'],
    ['1.250', '1250'],
    ['The answer is 41, so 42 is wrong.', '42'],
    ['The answer is 10^3', '10'],
    ['Lyon or Paris', 'Paris'],
  ])('cannot tell whether %j means %j', (answer, expected) =>
    expect(score(answer, expected, '')).toBe('ambiguous'),
  );

  it("gives Wilson's interval over the scored cases", () => {
    const results = [...Array(17).fill(true), ...Array(23).fill(false), null].map((correct) => ({
      strategy: 'bare',
      correct,
      usage: NO_USAGE,
      seconds: 1,
    }));
    expect(summarise('bare', results)).toMatchObject({
      scored: 40,
      accuracy: 0.425,
      interval: [expect.closeTo(0.2851, 3), expect.closeTo(0.578, 3)],
    });
    expect(cellsOf([summarise('bare', results)])[1][1]).toBe('17/40, 1 unfinished');
  });
});

describe('perdure eval', () => {
  function setUp(model, cases, agent = {}, files = {}) {
    const id = unique('eval');
    const cwd = folder({
      'agent.json': { ...agent, model: { baseUrl: model.url, name: 'scripted', ...agent.model } },
      'cases.jsonl': cases.map((one) => JSON.stringify(one)).join('\n'),
      ...files,
    });
    const read = (name) => readFileSync(join(cwd, id, name), 'utf8');
    return {
      read,
      evaluate: (...args) => cli(['eval', 'cases.jsonl', '-a', 'agent.json', '--id', id, ...args], { cwd }),
      results: () =>
        read('results.jsonl')
          .trim()
          .split('\n')
          .map((line) => JSON.parse(line)),
    };
  }

  it('compares the bare model with a strategy, one after the other, across a kill -9', async () => {
    const cut = {
      choices: [{ message: { role: 'assistant', content: 'so 4 and' }, finish_reason: 'length' }],
    };
    const model = await scripted([
      { status: 200, body: cut },
      '<script>alert(1)</script>',
      { text: 'It is 4.', delayMs: 200 },
      { stall: true },
      'paris',
    ]);
    const cases = [
      { question: '2+2?', answer: 'Add them.\n#### 4' },
      { task: 'Capital?', expected: 'Paris' },
      { task: 'Past the limit, and so needs no expected value' },
    ];
    const { evaluate, results, read } = setUp(model, cases, { model: { stream: false } });
    const args = ['--strategies', 'bare,tool-loop', '--limit', '2', '--concurrency', '1'];
    const first = evaluate(...args);
    await until(() => model.requests.length === 4);
    first.child.kill('SIGKILL');
    const { code, stdout } = await evaluate(...args);

    expect(code).toBe(0);
    expect(stdout).toMatch(/^bare +1\/2 +50% +9% to 91% +1 +2 +0 /m);
    expect(stdout).toMatch(/^tool-loop +2\/2 +100% +34% to 100% +0 /m);
    expect(model.requests[0].messages).toEqual([{ role: 'user', content: '2+2?' }]);
    expect(model.requests[0].tools).toBeUndefined();
    expect(JSON.stringify(model.requests[2].tools)).not.toContain('memory_');
    expect(results()).toMatchObject([
      { strategy: 'bare', expected: '4', answer: 'so 4 and', stopReason: 'unusable_replies', correct: true },
      { correct: false },
      { strategy: 'tool-loop', stopReason: 'answered', correct: true },
      { correct: true },
    ]);
    expect(results()[2].seconds).toBeGreaterThan(0.19);
    expect(read('chart.html')).toContain('&lt;script&gt;alert(1)');
    expect(read('chart.html')).not.toMatch(/<script|https?:/);
  });

  it("lets the agent's checks decide, at no cost to the strategy", async () => {
    const model = await scripted((request) =>
      request.response_format ? { json: { failures: [] } } : lastOf(request),
    );
    const checks = [
      { id: 'short', module: './short.mjs' },
      { id: 'tone', rule: 'Be polite' },
    ];
    const files = {
      'short.mjs': `export default ({ draft }) => ({ failures: draft.length > 5 ? [{ rule: 'short', detail: 'too long' }] : [] })`,
    };
    const { evaluate, results } = setUp(model, ['hi', 'good morning'], { checks }, files);
    const { code, json } = await evaluate('--strategies', 'bare', '--json');
    expect(code).toBe(0);
    expect(json().strategies).toMatchObject([{ correct: 1, scored: 2, usage: { modelCalls: 2 } }]);
    expect(results()[1]).toMatchObject({ correct: false, failures: [{ detail: 'too long' }] });
    expect(model.requests).toHaveLength(4);
  });

  it('scores the stated answer, and counts a run that paused at its budget against its strategy', async () => {
    const model = await scripted((request) => {
      const { content } = request.messages[1];
      return content === 'loop' ? call('evaluate_expression', { expression: '1+1' }) : content.slice(4);
    });
    const tasks = ['say 41, not 42', 'say **42** (6 boxes of 7)', 'say 41 or 42', 'loop'];
    const cases = tasks.map((task) => ({ task, expected: 42 }));
    const { evaluate, results } = setUp(model, cases, { budget: { modelCalls: 2 } });
    const { code, stdout, stderr } = await evaluate();
    expect(results().map(({ correct }) => correct)).toEqual([false, true, false, false]);
    expect(results()[2].ambiguous).toBe(true);
    expect(stdout).toMatch(/^tool-loop +1\/4, 1 ambiguous +25% +\d+% to \d+% +1 +5 +2 /m);
    expect([code, stderr]).toEqual([4, expect.stringContaining('--budget modelCalls=4 --detach')]);
  });

  it('refuses a case that nothing can score', async () => {
    const { code, stderr } = await setUp(await scripted([]), [{ task: 'a', expected: 1 }, 'b']).evaluate();
    expect([code, stderr]).toEqual([
      2,
      expect.stringContaining('cases.jsonl:2: nothing can score this case'),
    ]);
  });
});
