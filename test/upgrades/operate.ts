import { RESULTS } from '../support/errands/tools.mjs';
import { perdure } from '../support/harness.js';

/** Resumes, approves and settles until the run ends, or no worker can run it. */
export async function seeThrough(id) {
  for (;;) {
    const run = await perdure.wait(id);
    const [question] = run.pending;
    if (run.status === 'paused') await perdure.resume(id, { budget: { modelCalls: 1000 } });
    else if (question?.kind === 'approval') await perdure.approve(id);
    else if (question) await perdure.resolve(id, { happened: RESULTS.pay(question.arguments) });
    else return run;
  }
}

export const endingOf = ({ status, answer, stopReason }) => ({ status, answer, stopReason });
