import { expect, test } from 'vitest';
import { perdure } from '../support/harness.js';
import { byTurn, coder } from './support.js';

test("two workers that share a home restore a fork's folder one at a time", async () => {
  const files = Object.fromEntries(Array.from({ length: 1500 }, (_, n) => [`d${n % 30}/f${n}`, `text ${n}`]));
  const paths = Object.keys(files).slice(-8);
  const reads = { calls: paths.map((path) => ({ name: 'read_file', arguments: { path } })) };
  const { run, startWorker } = await coder(
    byTurn(() => [reads, ...Array(9).fill('Done')]),
    files,
  );
  const { id } = await run();
  await startWorker();
  for (let forks = 0; forks < 2; forks++) {
    const { steps } = await perdure.inspect((await perdure.wait(await perdure.fork(id, { at: 1 }))).id);
    expect(steps.filter(({ kind }) => kind === 'tool').map(({ result }) => result)).toEqual(
      paths.map((path) => expect.stringContaining(files[path])),
    );
  }
});
