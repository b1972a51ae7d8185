import { WrongAnswer } from '../support/arena.js';
import { ratioRow, timed } from '../support/figures.js';
import { newJob } from '../support/job.js';

/** Three thoughts at the first level and six at each of three more, all proposed and all scored. */
const CALLS = 42;
const DELAY_MS = 500;

export async function tree(arena) {
  const store = await arena.store('perdure');
  const worker = await arena.enter('perdure', store, { strategy: 'tree-of-thoughts', options: {} });
  const search = async (delayMs) => {
    const { task, book } = newJob(0, { delayMs });
    const answer = await worker.call('run', task, book);
    const { calls } = await arena.model.call('seen', book);
    if (calls !== CALLS || !answer.endsWith(` on ${book}`))
      throw new WrongAnswer(`Expected a thought after ${CALLS} calls and got "${answer}" after ${calls}`);
  };
  await search(0);
  const seconds = (await timed(() => search(DELAY_MS))) / 1000;
  await worker.stop();
  await store.stop();
  const oneByOne = [`${CALLS} calls one by one`, (CALLS * DELAY_MS) / 1000];
  return [ratioRow('Tree of Thoughts with a 500 ms model', 's', seconds, oneByOne, { atMost: 0.25 })];
}
