import { setTimeout as sleep } from 'node:timers/promises';
import { verify } from '../support/arena.js';
import { megabytes, ratioRow, shown, times } from '../support/figures.js';
import { newJob, TOOL } from '../support/job.js';

const AT_ONCE = 25;
const WOKEN = 10;

/** Parks runs on an approval, watches them do nothing, and wakes a few. */
export async function waiting(arena) {
  const { waiting: runs, idleMs } = arena.sizes;
  const store = await arena.store('perdure');
  const worker = await arena.enter('perdure', store, { approval: [TOOL.name] });
  const jobs = times(runs, () => newJob(1));
  const each = async (some, work) => {
    const queue = some.values();
    const lane = async () => {
      for (const job of queue) await work(job);
    };
    await Promise.all(times(AT_ONCE, lane));
  };
  const park = async ({ task, book }) => {
    const status = await worker.call('wait', await worker.call('start', task, book));
    if (status !== 'waiting') throw new Error(`Run ${book} is ${status}, and should wait for approval`);
  };
  const events = async () => {
    let sum = 0;
    await each(jobs, ({ book }) => worker.call('events', book).then((count) => (sum += count)));
    return sum;
  };

  await each(jobs.slice(0, runs / 2), park);
  const half = megabytes(await worker.call('memory'));
  await each(jobs.slice(runs / 2), park);
  const whole = megabytes(await worker.call('memory'));

  const [eventsBefore, cpuBefore] = [await events(), await worker.call('cpuMs')];
  await sleep(idleMs);
  const busy = ((await worker.call('cpuMs')) - cpuBefore) / idleMs;
  const added = (await events()) - eventsBefore;

  const woken = jobs.filter((_, index) => index % Math.ceil(runs / WOKEN) === 0);
  await each(woken, async (job) => {
    await worker.call('approve', job.book);
    verify(job, await worker.call('answer', job.book));
  });
  await worker.stop();
  await store.stop();

  const measure = `${shown(runs)} waiting runs`;
  return [
    ratioRow(`${measure}: worker memory`, 'MB', whole, [`${runs / 2} runs`, half], { atMost: 1.3 }),
    {
      measure: `${measure}: ${idleMs / 1000} s of waiting`,
      ours: `${added} events, ${shown(busy * 100)}% of a core`,
      target: 'no events',
      met: added === 0,
    },
  ];
}
