import { z } from 'zod';
import { type Message, user } from '../../src/core/messages.js';
import type { Outcome } from '../../src/core/run.js';
import type { OptionsOf } from '../../src/core/strategies.js';
import { clip } from '../../src/core/text.js';
import { freeName, RESULT_LIMIT, type ToolSpec } from '../../src/core/tools.js';
import { type Agent, ifUsable } from '../agent.js';
import { jsonSchemaOf, numbered } from '../text/prompt-parts.js';
import {
  listPlan,
  listResults,
  type Progress,
  readerFor,
  type Report,
  show,
  withReport,
} from './plan-progress.js';
import { plan } from './planner.js';
import { takeTurns } from './tool-loop.js';

const FEW_TOOLS = 12;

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

/** A step ends by a call, or by a plain answer and a question. One that meets a limit has failed, whatever it says. */
async function execute(
  agent: Agent,
  progress: Progress,
  options: Options,
): Promise<Report & { later?: string[] }> {
  const step = progress.remaining[0]!;
  const finish = finishTool(agent, progress.reports, options);
  const attempt = await ifUsable(
    takeTurns(agent, stepPrompt(agent, progress, finish.tool.name), stepLimits(options), {
      // A small model would call the finishing tool in place of doing the work.
      tools: (agent) => [
        ...agent.tools,
        ...readerFor(agent, progress.reports),
        ...(agent.small || agent.version < 2 ? [] : [finish.tool]),
      ],
      finish: agent.version < 2 ? undefined : { name: finish.tool.name, shape: finish.shape },
    }),
  );
  if (attempt?.stopReason !== 'answered') {
    const { stopReason = 'unusable_replies', answer = '' } = attempt ?? {};
    return {
      step,
      status: 'failed',
      result: clip(agent.say('stepStopped', { stopReason, answer }), RESULT_LIMIT),
    };
  }
  if (attempt.finishedWith) {
    const { status, result, remaining } = attempt.finishedWith as Ending;
    return { step, status, result: clip(result, RESULT_LIMIT), later: remaining ?? undefined };
  }
  const question = [...attempt.history, user(agent.say('stepReport', { step }))];
  const report = await ifUsable(
    agent.extract('report', question, z.object({ status: z.enum(['done', 'failed']) })),
  );
  return { step, status: report?.status ?? 'failed', result: clip(attempt.answer, RESULT_LIMIT) };
}

function stepLimits({ maxStepIterations, maxRepeats }: Options): OptionsOf<'tool-loop'> {
  return { maxIterations: maxStepIterations, maxRepeats };
}

/** What all steps share comes first, for the endpoint's prompt cache. */
function stepPrompt(agent: Agent, progress: Progress, finish: string): Message[] {
  const { reports, remaining } = progress;
  const request = agent.say(reports.length > 0 ? 'planStep' : 'firstPlanStep', {
    results: listResults(agent, reports),
    step: remaining[0]!,
  });
  const names = agent.tools.map(({ name }) => name);
  const remind = reports.length > 0 && names.length > 0 && names.length <= FEW_TOOLS;
  const reminder = remind && agent.say('stepTools', { names: names.join(', ') });
  return agent.prompt({
    guide: agent.say('planContext', { plan: listPlan(agent, progress), finish }),
    request: reminder ? `${request}\n${reminder}` : request,
  });
}

interface Ending extends Pick<Report, 'status' | 'result'> {
  remaining?: string[] | null;
}

/** The tool is the same in every step. Only the check of a call knows how many steps the plan may still have. */
function finishTool(
  agent: Agent,
  reports: readonly Report[],
  { maxSteps }: Options,
): { tool: ToolSpec; shape: z.ZodType<Ending> } {
  const steps = z.array(z.string().min(1));
  const offered = z.object({
    status: z.enum(['done', 'failed']),
    result: z.string().describe(agent.say('finishResult')),
    remaining: steps.optional().describe(agent.say('finishRemaining')),
  });
  const taken = reports.length - reports.findLastIndex(({ status }) => status === 'failed');
  return {
    tool: {
      name: freeName('finish_step', agent.tools),
      description: agent.say('finishStep'),
      input: jsonSchemaOf(offered),
    },
    shape: offered.extend({ remaining: steps.max(Math.max(0, maxSteps - taken)).nullish() }),
  };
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
