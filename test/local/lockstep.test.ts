import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Lockstep } from '../../src/local/model/server/lockstep.js';

test('sequences take their steps in rounds and in order, however long each takes, and one may fail', async () => {
  const lockstep = new Lockstep();
  const started = [];
  async function* steps(sequence, count) {
    for (let n = 0; n < count; n++) {
      started.push(sequence);
      yield await sleep(10 - 5 * sequence, n);
    }
    if (sequence === 1) throw new Error('Broken');
  }
  const drain = async ([sequence, count]) => {
    const items = [];
    for await (const item of lockstep.each(sequence, steps(sequence, count))) items.push(item);
    return items;
  };
  const ends = await Promise.allSettled(
    [
      [2, 3],
      [0, 3],
      [1, 1],
    ].map(drain),
  );
  expect(started).toEqual([0, 1, 2, 0, 2, 0, 2]);
  expect(ends).toMatchObject([{ value: [0, 1, 2] }, { value: [0, 1, 2] }, { reason: { message: 'Broken' } }]);
});
