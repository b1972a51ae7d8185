import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { ToolRegistry } from '../../activities/tools/registry.js';
import { loadAgent } from '../../src/config/load-agent.js';
import { replay } from '../../src/worker/replay.js';
import { call, env, folder, perdure, serve } from '../support/harness.js';

const look = (run, effect = 'read') => ({ name: 'look', description: 'Look', effect, inline: true, run });
const historyOf = (id) => perdure.temporal.workflow.getHandle(id).fetchHistory();
const regularCalls = ({ events }) =>
  events.filter((event) => event.activityTaskScheduledEventAttributes?.activityType.name === 'callTool')
    .length;
const toolSteps = ({ steps }) => steps.filter(({ kind }) => kind === 'tool');

test('an inline call takes no regular activity, is recorded whole, replays, and is not run again by a fork', async () => {
  const seen = [];
  const tools = [
    look(({ at }) => (seen.push(at), at === 'sea' ? Promise.reject(new Error('Fog')) : `A ${at}`)),
  ];
  const script = ({ messages }) =>
    [call('look', { at: 'sea' }), call('look', { at: 'hill' }), 'Seen'][messages.length / 2 - 1];
  const run = await (await serve(script, {}, { tools })).run();
  expect(run).toMatchObject({ answer: 'Seen', usage: { toolCalls: 2 } });
  expect(toolSteps(run)).toMatchObject([
    { n: 2, path: 'turn 1 / look', arguments: { at: 'sea' }, status: 'error', result: 'Fog', attempts: 1 },
    { n: 4, path: 'turn 2 / look', arguments: { at: 'hill' }, status: 'ok', result: 'A hill', attempts: 1 },
  ]);
  const history = await historyOf(run.id);
  expect(regularCalls(history)).toBe(0);
  const labels = history.events.filter((event) => event.markerRecordedEventAttributes);
  expect(labels.map(({ userMetadata }) => JSON.parse(Buffer.from(userMetadata.summary.data)))).toEqual([
    'turn 1 · look sea',
    'turn 2 · look hill',
  ]);
  expect(await replay([{ workflowId: run.id, history }])).toEqual([]);

  expect((await perdure.wait(await perdure.fork(run.id, { at: 5 }))).answer).toBe('Seen');
  expect(seen).toEqual(['sea', 'hill']);
});

test('of calls side by side only one is inline, and a rollover after each repeats none', async () => {
  const seen = [];
  const tools = [look(({ at }) => (seen.push(at), at))];
  const calls = ['a', 'b', 'c'].map((at) => ({ name: 'look', arguments: { at } }));
  const side = await (await serve([{ calls }, 'Seen'], {}, { tools })).run();
  expect(regularCalls(await historyOf(side.id))).toBe(2);

  const script = [call('look', { at: 'd' }), call('look', { at: 'e' }), 'Seen'];
  const rolled = await (await serve(script, {}, { tools, rollOverAt: 1 })).run();
  expect(rolled.answer).toBe('Seen');
  expect([side, rolled].flatMap(toolSteps).map(({ result }) => result)).toEqual(['a', 'b', 'c', 'd', 'e']);
  expect(seen).toHaveLength(5);
});

test('an inline call that does not end in time is made as a regular activity', async () => {
  let tries = 0;
  const tools = [look((_, { signal }) => (++tries === 1 ? sleep(60_000, 'late', { signal }) : 'A hill'))];
  const run = await (await serve([call('look'), 'Seen'], {}, { tools })).run();
  expect(run).toMatchObject({ answer: 'Seen', usage: { toolCalls: 1 } });
  expect(toolSteps(run)).toMatchObject([{ status: 'ok', result: 'A hill' }]);
  expect(regularCalls(await historyOf(run.id))).toBe(1);
});

test('of calls in a row, every second one is a regular activity', async () => {
  const cwd = folder({
    'row.js': `import { defineStrategy } from 'perdure/workflows';
      export const row = defineStrategy({
        async run(agent) {
          for (const at of 'abcd') await agent.call([{ name: 'look', arguments: { at } }]);
          return { answer: 'Seen', stopReason: 'answered' };
        },
      });`,
  });
  const tools = [look(({ at }) => at)];
  const run = await (await serve([], { workflows: 'row.js', strategy: 'row' }, { cwd, tools })).run();
  expect(toolSteps(run).map(({ result }) => result)).toEqual(['a', 'b', 'c', 'd']);
  expect(regularCalls(await historyOf(run.id))).toBe(2);
});

test("a worker's own tools are checked like a module's", async () => {
  const tool = look(() => 1);
  const { errors } = await ToolRegistry.load(await loadAgent({}, { cwd: folder(), env }), [
    { ...tool, name: 'get weather' },
    { ...tool, timeout: 'soon' },
  ]);
  expect(errors).toEqual([expect.stringContaining('"get weather"'), expect.stringContaining('timeout')]);
});

test('only a read may be inline', async () => {
  const { errors } = await ToolRegistry.load(await loadAgent({}, { cwd: folder(), env }), [
    look(() => 1, 'idempotent'),
  ]);
  expect(errors).toEqual([expect.stringContaining("give it effect: 'read'")]);
});
