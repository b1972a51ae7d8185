/** The run's background jobs. They are in its state, so that no compaction loses their numbers. */
import type { RunState } from '../../../src/core/checkpoint.js';
import type { Job } from '../../../src/core/host.js';
import type { ToolOutcome } from '../../../src/core/steps.js';
import type { Run } from '../run.js';
import type { Call } from './handlers.js';

const MOST_ENDED = 20;
const JOB_TOOLS = ['read_job', 'stop_job'];

export function noteJob(state: RunState, { job }: ToolOutcome): void {
  if (!job) return;
  const all = [...(state.jobs ?? []).filter(({ id }) => id !== job.id), job];
  const forgotten = all.filter(({ ended }) => ended).slice(0, -MOST_ENDED);
  state.jobs = all.filter((one) => !forgotten.includes(one));
}

export function jobsFor(state: RunState, { name }: Call): Job[] | undefined {
  return JOB_TOOLS.includes(name) ? state.jobs : undefined;
}

/** For a summary, which takes the place of the results that named them. */
export function openJobs(run: Run): string | undefined {
  const open = (run.state.jobs ?? []).filter(({ ended }) => !ended);
  const jobs = open.map(({ id, command }) => `${id}: ${command}`).join('\n');
  return jobs ? run.say('openJobs', { jobs }) : undefined;
}
