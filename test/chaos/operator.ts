import { setTimeout as sleep } from 'node:timers/promises';
import { isFinished } from '../../src/core/run.js';

/** What a careful person does about an unknown outcome: looks in the tool's own log. */
export function fromTheLog(effect) {
  return effect ? { happened: effect.result } : { retry: true };
}

/** Starts a run and sees it to its end: resumes, approves and settles, through the server's outages too. */
export async function attend(site, start, signal, { settle = fromTheLog, pauseMs = 0 } = {}) {
  const { perdure } = site;
  const { id } = start;
  for (let started = false; !signal.aborted;) {
    try {
      started ||= Boolean(await perdure.start({ ...start, agent: site.name }));
      const { status, pending } = await perdure.wait(id, { signal });
      if (isFinished(status)) return;
      if (status !== 'waiting') {
        await sleep(pauseMs);
        await perdure.resume(id);
      } else if (pending[0].kind === 'approval') {
        await perdure.approve(id, { step: pending[0].step });
      } else {
        const { step } = pending[0];
        const { idempotencyKey } = await perdure.step(id, step);
        await perdure.resolve(id, {
          step,
          ...settle(site.effects().find(({ key }) => key === idempotencyKey)),
        });
      }
    } catch {
      // The server is down. A run that never ends for any other reason is reported as stuck.
      await sleep(250);
    }
  }
}
