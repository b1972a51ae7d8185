import { setTimeout as sleep } from 'node:timers/promises';
import { isFinished } from '../../src/core/run.js';

/** What a careful person does about an unknown outcome: looks in the tool's own log. */
export function fromTheLog(effect) {
  return effect ? { happened: effect.result } : { retry: true };
}

/** Starts a run and sees it to its end: resumes, approves and settles, through the server's outages too. */
export async function attend(site, start, signal, options = {}) {
  const { settle = fromTheLog, pauseMs = 0, atRest = async () => {} } = options;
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
        await race(site, id, pending[0].step, (step) => perdure.approve(id, { step }));
      } else {
        const { step } = pending[0];
        const { idempotencyKey } = await perdure.step(id, step);
        // A call of unknown outcome may still be running, and its log would then mislead.
        await atRest();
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

/** Two operators decide at the same moment. Notes how many were told that their decision counted. */
async function race(site, id, step, decide) {
  const told = await Promise.allSettled([decide(step), decide(step)]);
  const winners = told.filter(({ status }) => status === 'fulfilled').length;
  site.races.push({ id, step, winners });
  if (winners === 0) throw told[0].reason;
}

const payload = (encoding, text) => ({
  metadata: { encoding: Buffer.from(encoding) },
  data: Buffer.from(text),
});
export const FOREIGN_PAYLOADS = [
  payload('text/plain', 'hello'),
  payload('binary/encrypted', 'not for this key'),
  payload('json/plain', '{"half": '),
  payload('json/plain', '['.repeat(5000) + ']'.repeat(5000)),
];

/** A signal as a careless client of Temporal might send it. */
export function signalRaw({ temporal }, workflowId, signalName, one) {
  return temporal.workflowService.signalWorkflowExecution({
    namespace: temporal.options.namespace,
    workflowExecution: { workflowId },
    signalName,
    input: { payloads: [one] },
  });
}
