/** What stands between any strategy's answer and the end of its run: the checks, and late steering. */
import type { Json } from '../../src/core/json.js';
import { assistant, type Message, user } from '../../src/core/messages.js';
import { isSuccess, type Outcome } from '../../src/core/run.js';
import { type Agent, ifUsable, type Review } from '../agent.js';
import { listFailures } from '../text/prompt-parts.js';
import { hasPassed } from './checks.js';
import type { Profile } from './profile.js';
import type { Run } from './run.js';

/** How often in one run the model may go on after its answer has failed the checks. */
const MENDS = 3;

export async function review(run: Run, agent: Agent, answer: Json, mayMend: boolean): Promise<Review> {
  const { state } = run;
  if (run.setup.enforceChecks && !hasPassed(run, answer)) {
    const { pass, failures } = await agent.check(answer);
    if (!pass) {
      const checked = state.checked!;
      // A fork that begins where these tries ran out is there to go on.
      if (state.fork && checked.rejections >= MENDS) checked.rejections = 0;
      const mends = mayMend && ++checked.rejections <= MENDS;
      const feedback = user(agent.say('checksFailed', { failures: listFailures(failures) }));
      return { stopReason: 'max_iterations', goOn: mends ? [feedback] : undefined };
    }
  }
  const unheard = state.steering.length > (state.heard ?? Infinity);
  return { stopReason: 'answered', goOn: unheard ? [] : undefined };
}

/**
 * Reviews a strategy's outcome, and lets the model go on from the answer for as long as the review asks.
 * A strategy that uses no tools gives no `toolLoop`. One that has had its answer reviewed passes straight through.
 */
export async function reviewed(
  agent: Agent,
  first: Outcome,
  toolLoop: Profile['skillLoop'] | undefined,
): Promise<Outcome> {
  const goOn = async (agent: Agent, messages: Message[]): Promise<Outcome> =>
    toolLoop
      ? toolLoop(agent, messages)
      : { answer: (await agent.ask('think', messages)).text, stopReason: 'answered' };
  // Only the strategy knows how to make its own `output`, so the model cannot take over from it.
  const isText = first.output === undefined;

  type Change = Partial<Pick<Outcome, 'answer' | 'stopReason'>>;
  const change = await agent.loop<Change, Change>('review', {}, async (agent, change) => {
    const { answer, stopReason, output } = { ...first, ...change };
    if (!isSuccess(stopReason)) return { done: change };
    const found = await agent.review(
      output ?? answer,
      isText && toolLoop !== undefined && agent.tools.length > 0,
    );
    if (!found.goOn || !isText)
      return { done: found.stopReason === 'answered' ? change : { ...change, stopReason: found.stopReason } };

    await agent.keep(answer);
    const next = await ifUsable(goOn(agent, [...agent.prompt(), assistant(answer), ...found.goOn]));
    return { next: { answer: next?.answer || answer, stopReason: next?.stopReason ?? 'unusable_replies' } };
  });
  return { ...first, ...change };
}
