import { expect, test } from 'vitest';
import { cli, perdure, until } from '../support/harness.js';
import { project } from '../support/project.js';
import { byTurn } from './support.js';

test("workers that share a home restore a fork's folder one at a time", async () => {
  const paths = Array.from({ length: 8 }, (_, n) => `z${n}`);
  const reads = { calls: paths.map((path) => ({ name: 'read_file', arguments: { path } })) };
  const setup =
    'test -e z0 || { mkdir d; seq 3000 | (cd d; xargs touch); for n in $(seq 0 7); do echo text z$n > z$n; done; }';
  const { name, cwd } = await project(
    byTurn(() => [reads, 'Done']),
    { tools: { files: true }, workspace: { setup } },
  );
  const workers = [1, 2].map(() => cli(['worker', 'agent.json'], { cwd }));
  await until(() => workers.every((worker) => JSON.stringify(worker.output()).includes('ready')));
  const { id } = await perdure.wait(await perdure.start({ agent: name, task: 'Read' }));
  for (let forks = 0; forks < 3; forks++) {
    const fork = await perdure.fork(id, { at: 1 });
    const handle = perdure.temporal.workflow.getHandle(fork);
    await handle.result();
    const [{ steps }, { events }] = [await perdure.inspect(fork), await handle.fetchHistory()];
    expect(events.flatMap((event) => event.activityTaskFailedEventAttributes?.failure.message ?? [])).toEqual(
      [],
    );
    expect(steps.filter(({ kind }) => kind === 'tool').map(({ result }) => result)).toEqual(
      paths.map((path) => expect.stringContaining(`text ${path}`)),
    );
  }
});
