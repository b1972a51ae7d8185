// A model-based test of the workspace. Random calls go both to a run, which meets faults, and to a plain folder,
// and the two must agree. WORKSPACE_SEEDS chooses the seeds, such as `7` or `1-200` or `3,9`.
import { expect, test } from 'vitest';
import { SANDBOX_WORKS } from '../../support/sandbox.js';
import { openLane } from './lane.js';
import { Scenario } from './scenario.js';

const SEEDS = (process.env.WORKSPACE_SEEDS ?? '1-12').split(',').flatMap((part) => {
  const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(part) ?? [];
  if (!first) throw new Error(`WORKSPACE_SEEDS has "${part}"; give numbers and ranges, such as 7,20-30`);
  return Array.from({ length: +last - +first + 1 }, (_, n) => +first + n);
});
/** The seed's number picks one of these. */
const WORKSPACES = [{}, { setup: true }, { setup: true, sandbox: SANDBOX_WORKS }];
/** For each of them. A seed mostly waits, so several keep two cores busy. */
const MOST_LANES = 3;

test(`a run's files agree with a plain folder, for ${SEEDS.length} seed(s)`, { timeout: 0 }, async () => {
  const failed: number[] = [];
  const counts: Record<string, number> = {};
  const work = async (workspace: object, queue: number[]): Promise<void> => {
    const lane = await openLane(workspace);
    for (let seed; (seed = queue.shift()) !== undefined;) {
      const scenario = new Scenario(seed, lane);
      const began = Date.now();
      await scenario.play().catch((error) => {
        failed.push(seed);
        console.error(
          [
            `Seed ${seed} failed. Repeat it with WORKSPACE_SEEDS=${seed}.`,
            ...scenario.log,
            describe(error),
            lane.workers.logs,
          ].join('\n'),
        );
      });
      await scenario.clear();
      process.stdout.write(
        `Seed ${seed} ${failed.includes(seed) ? 'FAILED' : 'passed'} in ${Math.round((Date.now() - began) / 1000)} s: ${scenario.faults.join(', ')}\n`,
      );
      for (const [kind, count] of Object.entries(scenario.counts)) counts[kind] = (counts[kind] ?? 0) + count;
    }
  };
  await Promise.all(
    WORKSPACES.flatMap((workspace, n) => {
      const queue = SEEDS.filter((seed) => seed % WORKSPACES.length === n);
      return Array.from({ length: Math.min(MOST_LANES, Math.ceil(queue.length / 2)) }, () =>
        work(workspace, queue),
      );
    }),
  );
  console.log(counts);
  expect(failed, 'the seeds that failed').toEqual([]);
});

/** An error, and for a comparison only the entries or lines in which the two sides differ. */
function describe({ stack, actual, expected }): string {
  const linesOf = (side): string[] =>
    typeof side === 'string'
      ? side.split('\n')
      : Object.entries(side ?? {}).map((entry) => JSON.stringify(entry));
  const only = (label: string, side, other): string[] =>
    linesOf(side)
      .flatMap((line) => (linesOf(other).includes(line) ? [] : `${label} ${line}`))
      .slice(0, 20);
  return [stack, ...only('run:  ', actual, expected), ...only('plain:', expected, actual)].join('\n');
}
