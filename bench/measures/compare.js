// The measures that every contender takes part in.
import { setTimeout as sleep } from 'node:timers/promises';
import { CONTENDERS, WrongAnswer } from '../support/arena.js';
import { median, megabytes, ratioRow, shown, tell, times } from '../support/figures.js';
import { newJob } from '../support/job.js';

const OURS = ['perdure', 'inline'];
/** The server publishes its counters once a second. */
const METRICS_LAG_MS = 2000;

/**
 * Gives each contender its turn in every round, starting one further on each time, so that a drift
 * in the machine's speed falls on all alike. Returns the medians, or how a peer's run died.
 */
async function interleave(arena, rounds, makeJobs, measure = (contender, jobs) => contender.measure(jobs)) {
  const field = await arena.field();
  const samples = new Map(field.map(({ key }) => [key, []]));
  const deaths = new Map();
  for (let round = 0; round < rounds; round++) {
    for (const contender of times(field.length, (index) => field[(index + round) % field.length])) {
      if (deaths.has(contender.key)) continue;
      const jobs = makeJobs();
      try {
        samples.get(contender.key).push(await measure(contender, jobs));
      } catch (error) {
        if (OURS.includes(contender.key) || error instanceof WrongAnswer) throw error;
        tell(`${contender.key}: ${error.message}`);
        deaths.set(contender.key, `dies at turn ${(await arena.model.call('seen', jobs[0].book)).calls}`);
      }
    }
  }
  const figure = (key, pick) =>
    deaths.get(key) ?? (samples.has(key) ? median(samples.get(key).map(pick)) : 'skipped');
  return (pick) => Object.fromEntries(Object.keys(CONTENDERS).map((key) => [key, figure(key, pick)]));
}

/** A row for each target, and one with every contender's figure. */
function report(measure, unit, figures, targets = {}) {
  const cell = (figure) => (typeof figure === 'string' ? figure : Number.isNaN(figure) ? '' : shown(figure));
  return [
    ...Object.entries(targets).flatMap(([key, target]) =>
      OURS.filter((ours) => figures[ours] !== 'skipped').map((ours) =>
        ratioRow(
          ours === 'inline' ? `${measure}, inline tool` : measure,
          unit,
          figures[ours],
          [CONTENDERS[key].name, figures[key]],
          target,
        ),
      ),
    ),
    { cells: [`${measure} (${unit})`, ...Object.values(figures).map(cell)] },
  ];
}

const turnTime = ({ turnMs }) => turnMs;

function cpuRows(when, figures) {
  return ['worker', 'server'].flatMap((side) =>
    report(
      `CPU a turn, ${side}, ${when}`,
      'ms',
      figures((sample) => sample[`${side}Ms`]),
    ),
  );
}

export async function short(arena) {
  const { short: turns, manyRounds } = arena.sizes;
  const figures = await interleave(arena, manyRounds, () => [newJob(turns)]);
  const targets = { floor: { atMost: 1.1 } };
  return [
    ...report(`Time a turn, run of ${turns} turns`, 'ms', figures(turnTime), targets),
    ...cpuRows('one run', figures),
  ];
}

export async function deep(arena) {
  const { deep: turns, fewRounds } = arena.sizes;
  const figures = await interleave(arena, fewRounds, () => [newJob(turns)]);
  return report(`Time a turn, run of ${turns} turns`, 'ms', figures(turnTime));
}

export async function slow(arena) {
  const { slow: turns } = arena.sizes;
  const figures = await interleave(arena, 1, () => [newJob(turns, { delayMs: 500 })]);
  const seconds = figures(({ turnMs }) => (turnMs * turns) / 1000);
  return report(`Wall time, ${turns} turns with a 500 ms model`, 's', seconds, { plain: { atMost: 1.1 } });
}

export async function many(arena) {
  const { runs, turnsEach, fewRounds } = arena.sizes;
  const figures = await interleave(arena, fewRounds, () => times(runs, () => newJob(turnsEach)));
  const rates = figures(({ turnMs }) => 1000 / turnMs);
  const targets = { floor: { atLeast: 0.85 }, 'temporal-agents': { atLeast: 2 } };
  return [
    ...report(`Throughput, ${runs} runs at once`, 'turns/s', rates, targets),
    ...cpuRows(`${runs} runs at once`, figures),
  ];
}

export async function disk(arena) {
  const { disk: turns } = arena.sizes;
  const growth = async ({ store, run }, [job]) => {
    if (!store.bytes) return Number.NaN;
    const before = await store.bytes();
    await run(job);
    return (await store.bytes()) - before;
  };
  const figures = await interleave(arena, 1, () => [newJob(turns)], growth);
  return report(`On disk after ${turns} turns`, 'MB', figures(megabytes), { langgraph: { atMost: 0.02 } });
}

export async function actions(arena) {
  const { short: turns } = arena.sizes;
  const count = async ({ store, run }, [job]) => {
    if (!store.actions) return Number.NaN;
    const settled = () => sleep(METRICS_LAG_MS).then(store.actions);
    const before = await settled();
    await run(job);
    return (await settled()) - before;
  };
  const figures = await interleave(arena, 1, () => [newJob(turns)], count);
  return report(
    `Temporal Actions, run of ${turns} turns`,
    'a turn',
    figures((total) => total / turns),
  );
}
