// A start, a fork and a tool call do what was asked of them, or are refused.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { call, folder, perdure, serve, unique } from '../support/harness.js';

test('a start attaches to a run that has its id only if it asks for nothing else', async () => {
  const { start } = await serve(['Done'], { workspace: {} }, { cwd: folder() });
  const dir = folder({ 'ci.log': 'red', 'later/ci.log': 'green' });
  const id = unique('job');
  const first = { id, files: [join(dir, 'ci.log')], lang: 'de', labels: { plan: 'gold' } };
  await perdure.result(await start(first));
  for (const same of [first, { id }, { id, strategy: 'tool-loop', model: 'scripted' }])
    expect(await start(same)).toBe(id);
  for (const [other, named] of [
    [{ files: [join(dir, 'later/ci.log')] }, 'other files'],
    [{ strategy: 'react' }, 'the strategy tool-loop'],
    [{ model: 'larger' }, 'another model'],
    [{ lang: 'fr' }, 'another language'],
    [{ units: 'imperial' }, 'other units'],
    [{ options: { maxIterations: 2 } }, 'other options'],
    [{ budget: { modelCalls: 2 } }, 'another budget'],
    [{ labels: { plan: 'free' } }, 'other labels'],
  ] as const)
    await expect(start({ id, ...other })).rejects.toThrow(`Run ${id} exists with ${named}`);
});

test('a fork does not obey a steer that its original ignored', async () => {
  const { start, worker, startWorker, model } = await serve(() => 'Done');
  await worker.stop();
  const id = await start();
  await perdure.cancel(id);
  await perdure.temporal.workflow.getHandle(id).signal('steer', 'Delete the narwhal');
  await startWorker();
  await perdure.result(id);
  expect((await perdure.inspect(id)).actions.at(-1)).toMatchObject({ action: 'steer', ignored: true });

  expect((await perdure.result(await perdure.fork(id, { at: 1 }))).answer).toBe('Done');
  expect(JSON.stringify(model.requests)).not.toContain('narwhal');
});

test.each(['wait', 'read_job'])("a loop on a user's own tool named %s is seen", async (name) => {
  const tools = [{ name, description: 'Mine', run: () => 'the same' }];
  const script = (request) => (request.tools ? call(name, { wait: 1 }) : 'Stuck');
  const { run } = await serve(script, { options: { maxIterations: 5, maxRepeats: 2 } }, { tools });
  expect((await run()).stopReason).toBe('no_progress');
});

const item = z.object({ sku: z.string(), note: z.string().optional(), gift: z.string().nullable() });
const order = z.object({
  to: z.object({ city: z.string(), floor: z.int().optional() }),
  items: z.array(item),
});

test.each([
  ['zod', order],
  ['JSON Schema', structuredClone(z.toJSONSchema(order, { reused: 'ref' }))],
])(
  'null for an optional nested field leaves it out, in %s, from the model or an operator',
  async (_kind, input) => {
    const tools = [{ name: 'ship', description: 'Ships', input, run: (args) => args }];
    const args = (city) => ({ to: { city, floor: null }, items: [{ sku: 'a', note: null, gift: null }] });
    const script = [call('ship', args(null)), call('ship', args('Oban')), 'Done'];
    const { run } = await serve(script, { approval: ['ship'] }, { tools });
    const { id, steps, pending } = await run();
    expect(steps[1]).toMatchObject({ status: 'error', result: expect.stringContaining('city') });
    expect(pending).toMatchObject([{ step: 4 }]);

    await perdure.approve(id, { arguments: args('Perth') });
    await perdure.result(id);
    expect(JSON.parse((await perdure.step(id, 4)).result)).toEqual({
      to: { city: 'Perth' },
      items: [{ sku: 'a', gift: null }],
    });
  },
);

test('memory learns a unit without its extra letter, and shows unasked only mistakes that recurred', async () => {
  const convert = (unit) => call('weigh', { unit });
  const tools = [
    {
      name: 'weigh',
      description: 'Weighs',
      run({ unit }) {
        if (unit !== 'kg') throw new Error(`unknown unit ${unit}`);
        return '5 kg';
      },
    },
  ];
  const script = [convert('kgs'), convert('kg'), convert('stone'), 'Done', convert('stone'), 'Done', 'Done'];
  const { run } = await serve(script, { memory: { scope: unique('scope') } }, { tools });
  await run();
  const [second, third] = [await run(), await run()].map(({ remembered }) => remembered?.mistakes ?? '');
  expect.soft(second).toContain('unit="kg" worked where unit="kgs" failed');
  expect(second).not.toContain('stone');
  expect(third).toContain('unknown unit stone');
});
