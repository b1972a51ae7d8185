import { resolve } from 'node:path';
import { median, megabytes, ratioRow, shown, tell } from '../support/figures.js';
import { newJob } from '../support/job.js';

const WINDOW = 8000;
const FLAT = { atMost: 1.3 };

/** One very long run in a small window. With PERDURE_HOME set, its record stays there. */
export async function long(arena) {
  const { long: turns } = arena.sizes;
  const home = process.env.PERDURE_HOME && resolve(process.env.PERDURE_HOME);
  const store = await arena.store('perdure', home);
  const worker = await arena.enter('perdure', store, { model: { contextTokens: WINDOW } });
  const job = newJob(turns, { compacted: true });
  const where = home ? `in ${home}` : 'in a temporary home; set PERDURE_HOME to keep it';
  tell(`The long run is ${job.book}, ${where}`);

  const samples = [];
  const sample = async () => samples.push({ at: Date.now(), bytes: await worker.call('memory') });
  const timer = setInterval(() => sample().catch(() => {}), 100);
  await worker.run(job).finally(() => clearInterval(timer));
  await worker.stop();

  const { turnAt, mostTokens, orphans, calls } = await arena.model.call('seen', job.book);
  const span = Math.ceil(turns / 10);
  const [first, last] = [0, turns - span].map((from) => {
    const [began, ended] = [turnAt[from], turnAt[from + span]];
    const bytes = samples.filter(({ at }) => at >= began && at <= ended).map((one) => one.bytes);
    return { ms: (ended - began) / span, mb: megabytes(median(bytes)) };
  });
  const [run, early] = [`Run of ${turns.toLocaleString('en')} turns`, `first ${shown(span)}`];
  return [
    ratioRow(`${run}: time a turn, last ${shown(span)}`, 'ms', last.ms, [early, first.ms], FLAT),
    ratioRow(`${run}: worker memory, last ${shown(span)}`, 'MB', last.mb, [early, first.mb], FLAT),
    {
      ...ratioRow(`${run}: largest request`, 'tokens', mostTokens, ['window', WINDOW], { atMost: 1 }),
      required: true,
    },
    {
      measure: `${run}: requests with an orphaned call or result`,
      ours: `${orphans} of ${calls.toLocaleString('en')}`,
      target: 'none',
      met: orphans === 0,
      required: true,
    },
  ];
}
