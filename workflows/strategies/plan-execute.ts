import type { Outcome } from '../../src/core/run.js';
import type { OptionsOf } from '../../src/core/strategies.js';
import { clip } from '../../src/core/text.js';
import type { ToolSpec } from '../../src/core/tools.js';
import type { Agent } from '../agent.js';
import { numbered } from '../text/prompt-parts.js';
import { listResults, type Progress, readerFor, type Report, show, withReport } from './plan-progress.js';
import { execute, stepLimits } from './plan-step.js';
import { plan } from './planner.js';
import { takeTurns } from './tool-loop.js';

type Options = OptionsOf<'plan-execute'>;

/** Plan; run each step as a tool loop, which may change the steps after it; replan after a failure; synthesise. */
export async function planExecute(agent: Agent, options: Options): Promise<Outcome> {
  const task = clip(agent.task, 2000);
  const request = agent.say('plan', { maxSteps: options.maxSteps, task });
  const remaining = await plan(agent, 'plan', request, [], options);
  const reports = await agent.loop<Progress, Report[]>(
    'step',
    { reports: [], remaining },
    async (agent, progress) => {
      await show(agent, progress);
      const { later = progress.remaining.slice(1), ...report } = await execute(agent, progress, options);
      if (agent.version >= 2) await agent.note('result', report.result);
      const reports = withReport(agent, progress.reports, report);
      if (report.status === 'done') {
        await agent.keep(report.result);
        return later.length > 0 ? { next: { reports, remaining: later } } : { done: reports };
      }
      if (reports.filter(({ status }) => status === 'failed').length > options.maxReplans)
        return { done: reports };
      const request = agent.say('replan', {
        results: listResults(agent, progress.reports),
        step: report.step,
        reason: report.result,
        later: numbered(later),
        maxSteps: options.maxSteps,
        task,
      });
      return {
        next: { reports, remaining: await plan(agent, 'replan', request, progress.reports, options) },
      };
    },
  );
  await show(agent, { reports, remaining: [] });
  return synthesise(agent, reports, options);
}

/** If the answer fails the agent's checks, the model goes on from it with all its tools. */
async function synthesise(agent: Agent, reports: readonly Report[], options: Options): Promise<Outcome> {
  const { status, step } = reports.at(-1)!;
  const prompt = agent.prompt({
    guide: status === 'failed' ? agent.say('unfinishedPlan', { step }) : undefined,
    request: agent.say('synthesise', { results: listResults(agent, reports), task: clip(agent.task, 2000) }),
  });
  const lookUps = readerFor(agent, reports);
  const { text, history } = await (lookUps.length === 0
    ? agent.ask('synthesise', prompt)
    : agent.phase('synthesise', async (agent) => {
        const { answer, history } = await takeTurns(agent, prompt, stepLimits(options), {
          tools: () => lookUps,
        });
        return { text: answer, history };
      }));
  if (status === 'failed') return { answer: text, stopReason: 'max_iterations' };
  if (agent.version < 2) return { answer: text, stopReason: 'answered' };

  const { stopReason, goOn } = await agent.review(text);
  if (!goOn) return { answer: text, stopReason };
  await agent.keep(text);
  return agent.phase('mend', async (agent) => {
    const tools = (agent: Agent): ToolSpec[] => [...agent.tools, ...lookUps];
    const mended = await takeTurns(agent, [...history, ...goOn], stepLimits(options), { final: true, tools });
    return { answer: mended.answer, stopReason: mended.stopReason };
  });
}
