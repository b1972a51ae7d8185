// Plan-Execute over many steps with large results: its cost grows in line with them, and its state stays small.
import { expect, test } from 'vitest';
import { eventOf, readHistory } from '../../src/client/history/reader.js';
import { perdure, serve } from '../support/harness.js';
import { fieldsOf } from '../support/strategy-scripts.js';

test('twice the steps cost little more than twice as much, and checkpoints stay small', async () => {
  let steps;
  const script = (request, index) => {
    if (fieldsOf(request) === 'steps')
      return { json: { steps: Array.from({ length: steps }, (_, n) => `Read page ${n + 1} of the report`) } };
    return fieldsOf(request) === 'status'
      ? { json: { status: 'done' } }
      : `Result ${index}`.padEnd(30_000, ' word');
  };
  const file = { strategy: 'plan-execute', options: { maxSteps: 200 }, model: { contextTokens: 200_000 } };
  const { run } = await serve(script, file, { rollOverAt: 500 });
  const runs = [];
  for (steps of [50, 100]) runs.push(await run());
  const [half, whole] = runs;
  expect([half.stopReason, whole.stopReason]).toEqual(['answered', 'answered']);
  expect(whole.usage.inputTokens / half.usage.inputTokens).toBeLessThan(2.3);

  const { executions } = (await readHistory(perdure.temporal, whole.id)).history;
  const starts = await Promise.all(
    executions.map(({ runId }) => eventOf(perdure.temporal, whole.id, runId, 'first')),
  );
  const largest = Math.max(...starts.map(({ argument }) => JSON.stringify(argument).length));
  console.log({ tokens: runs.map(({ usage }) => usage.inputTokens), executions: executions.length, largest });
  expect(executions.length).toBeGreaterThan(3);
  expect(largest).toBeLessThan(300_000);
});
