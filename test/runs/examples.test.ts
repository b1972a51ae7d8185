import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import prime from '../../examples/strategies/prime.mjs';
import twentyFour from '../../examples/strategies/twenty-four.mjs';
import { loadAgent } from '../../src/config/load-agent.js';
import { STRATEGY_NAMES } from '../../src/core/strategies.js';
import { assertSurvivesRollover } from '../../src/testing/index.js';
import { call, cli, env, folder, lastOf, perdure, scripted, unique } from '../support/harness.js';
import { SANDBOX_WORKS } from '../support/sandbox.js';

test('each strategy has an example', async () => {
  const agents = await Promise.all(
    STRATEGY_NAMES.map((name) => loadAgent(`examples/strategies/${name}.yaml`, { env })),
  );
  expect(agents.map(({ strategy }) => strategy)).toEqual(STRATEGY_NAMES);
});

test("the examples' checks tell right from wrong", () => {
  const passes = (check, draft) => check({ task: 'Make 24 from 1 2 3 4', draft }).failures.length === 0;
  expect(['It is 97.', '91', 'none'].map((draft) => passes(prime, draft))).toEqual([true, false, false]);
  expect(
    ['(1+2+3)*4 = 24', '24', '4*6', '1+2+3+4', '(1*2*3*4'].map((draft) => passes(twentyFour, draft)),
  ).toEqual([true, false, false, false, false]);
});

test("the user's own strategy gets rollover and audit", async () => {
  const agent = await loadAgent('examples/own-strategy/agent.yaml', { env });
  const script = (request) => `Heard ${lastOf(request).length}`;
  const run = await assertSurvivesRollover(perdure, { agent, task: 'Tea?', options: { rounds: 2 }, script });
  expect([run.strategy, run.stopReason, run.steps[3].path]).toEqual([
    'debate',
    'answered',
    'round 2 / side 2 / argue',
  ]);
});

test('a rollover case that fails before its first step is no pass', async () => {
  const agent = { ...(await loadAgent({}, { cwd: folder(), env })), options: { maxIterations: 0 } };
  await expect(assertSurvivesRollover(perdure, { agent, task: 'Tea?', script: () => 'Yes' })).rejects.toThrow(
    /took no step.*maxIterations/,
  );
});

test("an agent's options reach its strategy however the name is spelt", async () => {
  const agent = {
    ...(await loadAgent({}, { cwd: folder(), env })),
    strategy: 'chainOfThought',
    options: { samples: 2 },
  };
  const run = await assertSurvivesRollover(perdure, {
    agent,
    strategy: 'chain-of-thought',
    task: 'Tea?',
    script: () => 'Yes',
  });
  expect(run.usage.modelCalls).toBe(2);
});

test('the fixer mends the failing test, in its second episode', async () => {
  const cwd = folder();
  cpSync('examples/fix-test', cwd, { recursive: true });
  const file = join(cwd, 'agent.yaml');
  if (!SANDBOX_WORKS) writeFileSync(file, readFileSync(file, 'utf8').replace('sandbox: true', ''));
  const id = unique('fare');
  const model = await scripted([
    call('run_command', { command: 'node --test' }),
    'It looks fine.',
    'Read the code and mend the comparison.',
    call('read_file', { path: 'fare.mjs' }),
    call('edit_file', { path: 'fare.mjs', old: '> 10', new: '>= 10' }),
    'Mended.',
  ]);
  const run = await cli(['run', '-a', 'agent.yaml', '--id', id, 'Make the failing test pass.'], {
    cwd,
    env: { OPENAI_BASE_URL: model.url },
  });
  expect([run.code, run.stdout]).toEqual([0, 'Mended.\n']);
  expect(lastOf(model.requests[1])).toContain('ten passengers');
  expect(readFileSync(join(cwd, 'repo/fare.mjs'), 'utf8')).not.toContain('>= 10');
  expect(await perdure.diff(id)).toMatch(/^\+.*>= 10/m);
});
