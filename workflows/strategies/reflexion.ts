import { z } from 'zod';
import { badness, type Failure, type Verdict, verdictOf } from '../../src/core/checks.js';
import { type Message, transcript } from '../../src/core/messages.js';
import type { Outcome } from '../../src/core/run.js';
import type { OptionsOf } from '../../src/core/strategies.js';
import { clip } from '../../src/core/text.js';
import { type Agent, ifUsable } from '../agent.js';
import { listFailures, numbered } from '../text/prompt-parts.js';
import { type Aftermath, aftermathOf, describeAftermath, repeatWarning } from './aftermath.js';
import { useTools } from './tool-loop.js';
import type { Attempt } from './turn-limits.js';

/** With the conversation that it is made from, a trajectory has to fit in one checkpoint. */
const LONGEST_TRAJECTORY = 200_000;

interface Experience {
  reflections: string[];
  best?: { answer: string; verdict: Verdict };
  /** Version 1 passed on only the reflections. */
  aftermath?: Aftermath;
}

/** Reflexion (Shinn et al. 2023): attempt, evaluate, reflect in words, and try again with the reflections. */
export function reflexion(agent: Agent, options: OptionsOf<'reflexion'>): Promise<Outcome> {
  const { maxEpisodes, window } = options;
  const resets = agent.hasWorkspace && options.reset;
  return agent.loop<Experience, Outcome>(
    'episode',
    { reflections: [] },
    async (agent, experience, episode) => {
      const { reflections, aftermath: before } = experience;
      const lessons =
        reflections.length > 0 ? agent.say('lessons', { lessons: numbered(reflections) }) : undefined;
      await agent.note(
        'episode',
        { episode, reflections },
        `Episode ${episode} of ${maxEpisodes}\n${lessons ?? ''}`,
      );

      if (resets && episode > 1) await agent.restoreFiles('first');
      const guide = [lessons, ...describeAftermath(agent, before, resets)].join('\n\n');
      const attempt = await ifUsable(useTools(agent, episodePrompt(agent, guide), options));
      const trajectory = trajectoryOf(agent, attempt);
      const verdict = await evaluate(agent, attempt, trajectory);
      if (attempt && verdict.pass) return { done: { answer: attempt.answer, stopReason: 'answered' } };

      const improved = attempt && (!experience.best || badness(verdict) <= badness(experience.best.verdict));
      const best = improved ? { answer: attempt.answer, verdict } : experience.best;
      if (agent.hasWorkspace && improved) await agent.keepFiles();
      if (episode >= maxEpisodes) {
        if (agent.hasWorkspace) await agent.restoreFiles('best');
        return {
          done: { answer: best?.answer ?? '', stopReason: best ? 'max_iterations' : 'unusable_replies' },
        };
      }
      if (best) await agent.keep(best.answer);

      const aftermath = agent.version >= 2 ? aftermathOf(agent, attempt, verdict, before) : undefined;
      const feedback = [listFailures(verdict.failures), ...repeatWarning(agent, aftermath)].join('\n\n');
      const request = agent.say('reflect', { trajectory, feedback });
      const reply = await ifUsable(
        agent.ask('reflect', agent.prompt({ request }), { role: 'critic', acceptCut: agent.version >= 2 }),
      );
      const reflection = clip(reply?.text ?? feedback, 4000);
      await agent.note('reflection', reflection);
      return { next: { reflections: [...reflections, reflection].slice(-window), best, aftermath } };
    },
  );
}

/** For a small model the lessons follow the task: it heeds what it has read last, and need not read the task anew. */
function episodePrompt(agent: Agent, guide: string): Message[] {
  if (!agent.small || agent.version < 2 || !guide) return agent.prompt({ guide });
  return agent
    .prompt()
    .map((message) =>
      isTask(message) ? { ...message, content: `${message.content}\n\n${guide}` } : message,
    );
}

/** Whoever reads a trajectory has the task already, and a small model reads slowly. */
function trajectoryOf(agent: Agent, attempt: Attempt | undefined): string {
  const turns = attempt?.history.slice(1) ?? [];
  const shown = agent.small && agent.version >= 2 ? turns.filter((message) => !isTask(message)) : turns;
  return clip(transcript(shown), LONGEST_TRAJECTORY);
}

function isTask(message: Message): boolean {
  return message.role === 'user' && message.pinned === 'task';
}

/** The agent's checks, else a model. An attempt that met a limit fails even where the checks would pass it. */
async function evaluate(agent: Agent, attempt: Attempt | undefined, trajectory: string): Promise<Verdict> {
  const failure = (rule: string, detail: string): Failure => ({ rule, detail, severity: 'fail' });
  const stopReason = attempt?.stopReason ?? 'unusable_replies';
  const failures =
    stopReason === 'answered' ? [] : [failure('limit', agent.say('attemptStopped', { stopReason }))];
  if (attempt && agent.hasChecks)
    return verdictOf([...failures, ...(await agent.check(attempt.answer)).failures]);

  if (failures.length === 0) {
    const prompt = agent.prompt({ request: agent.say('judge', { trajectory }) });
    const schema = z.object({ reason: z.string(), solved: z.boolean() });
    const judged = await ifUsable(agent.extract('judge', prompt, schema, { role: 'critic' }));
    if (!judged?.solved) failures.push(failure('task', judged?.reason ?? agent.say('unreadableJudge')));
  }
  await agent.note('verdict', { draft: attempt?.answer ?? '', ...verdictOf(failures) });
  return verdictOf(failures);
}
