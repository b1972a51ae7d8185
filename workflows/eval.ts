/** The two workflow types of `perdure eval`. They are no strategies, but gain the same record and control. */
import { z } from 'zod';
import { user } from '../src/core/messages.js';
import { defineStrategy } from './define-strategy.js';

/** The baseline: the task alone, in one model call. */
export const bare = defineStrategy({
  asIs: true,
  async run(agent) {
    const { text, problem } = await agent.ask('answer', [user(agent.task)], { asIs: true });
    return { answer: text, stopReason: problem === undefined ? 'answered' : 'unusable_replies' };
  },
});

/** Puts another run's answer through the agent's checks. */
export const evalCheck = defineStrategy({
  asIs: true,
  options: z.strictObject({ draft: z.json() }),
  async run(agent, { draft }) {
    const verdict = await agent.check(draft);
    return { answer: verdict.pass ? 'pass' : 'fail', stopReason: 'answered', verdicts: [verdict] };
  },
});
