// Measures the figures of history in docs/deployment.md, and fails when they no longer hold.
import { expect, it } from 'vitest';
import { call, perdure, serve } from '../support/harness.js';

it('stores what the deployment page says for a run and for a turn', async () => {
  const tools = [
    {
      name: 'read',
      description: 'Read a page',
      effect: 'read',
      input: { type: 'object' },
      run: () => 'x'.repeat(2000),
    },
  ];
  const { run } = await serve(
    ({ messages }) => {
      const turn = messages.filter(({ role }) => role === 'tool').length;
      return turn < Number(messages[1].content) ? call('read', { page: turn }) : 'Done.';
    },
    { memory: true },
    { tools },
  );
  const measure = async (turns) => {
    const { id, usage } = await run({ task: String(turns) });
    expect(usage.toolCalls).toBe(turns);
    const { historyLength, historySize } = await perdure.temporal.workflow.getHandle(id).describe();
    return { events: historyLength, bytes: historySize };
  };
  const [empty, long] = [await measure(0), await measure(40)];
  const turn = { events: (long.events - empty.events) / 40, bytes: (long.bytes - empty.bytes) / 40 };
  console.table({ 'a run with no tool call': empty, 'each turn': turn });
  expect(empty.events).toBeLessThan(27);
  expect(empty.bytes).toBeLessThan(25_000);
  expect(turn.events).toBeLessThan(13);
  expect(turn.bytes).toBeLessThan(8000);
});
