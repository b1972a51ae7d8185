import { verify } from '../support/arena.js';
import { shown, until } from '../support/figures.js';
import { newJob } from '../support/job.js';

const TARGET_S = 5;

/** Kills the only worker during a model call and starts another, as a supervisor would. */
export async function kill(arena) {
  const { kills } = arena.sizes;
  const store = await arena.store('perdure');
  let worker = await arena.enter('perdure', store);
  const job = newJob(2 * kills, { delayMs: 500 });
  const seen = () => arena.model.call('seen', job.book);
  const nextCall = (calls) => until('a model call', async () => (await seen()).calls > calls);
  await worker.call('start', job.task, job.book);

  const gaps = [];
  for (let n = 0; n < kills; n++) {
    await nextCall((await seen()).calls);
    const [{ calls }, killedAt] = [await seen(), Date.now()];
    await worker.kill();
    worker = await arena.enter('perdure', store);
    await nextCall(calls);
    gaps.push(((await seen()).lastAt - killedAt) / 1000);
  }
  verify(job, await worker.call('answer', job.book));
  await worker.stop();
  await store.stop();

  const worst = Math.max(...gaps);
  const measure = `A killed run moves again, worst of ${kills}`;
  return [{ measure, ours: `${shown(worst)} s`, target: `within ${TARGET_S} s`, met: worst <= TARGET_S }];
}
