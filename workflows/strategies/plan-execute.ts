import { z } from 'zod';
import { user } from '../../src/core/messages.js';
import type { Outcome } from '../../src/core/run.js';
import type { OptionsOf } from '../../src/core/strategies.js';
import { clip, oneLine } from '../../src/core/text.js';
import { RESULT_LIMIT } from '../../src/core/tools.js';
import { type Agent, ifUsable } from '../agent.js';
import { numbered } from '../text/prompt-parts.js';
import { useTools } from './tool-loop.js';

const FEW_TOOLS = 12;

type Options = OptionsOf<'plan-execute'>;

interface Report {
  step: string;
  status: 'done' | 'failed';
  result: string;
}

interface Progress {
  reports: Report[];
  remaining: string[];
}

/** Plan; run each step as a tool loop; replan the rest after a failure; synthesise. */
export async function planExecute(agent: Agent, options: Options): Promise<Outcome> {
  const { maxSteps, maxReplans } = options;
  const planSchema = z.object({ steps: z.array(z.string().min(1)).min(1).max(maxSteps) });
  // Shown the tools' names, a small model gives those as its plan.
  const abilities = agent.tools.map(({ description }) => oneLine(description, 200)).join('; ');
  const guide = abilities && agent.say('planTools', { abilities });
  const plan = async (agent: Agent, label: string, request: string): Promise<string[]> =>
    (await agent.extract(label, agent.prompt({ guide, request }), planSchema, { role: 'planner' })).steps;

  const task = clip(agent.task, 2000);
  const remaining = await plan(agent, 'plan', agent.say('plan', { maxSteps, task }));
  const reports = await agent.loop<Progress, Report[]>(
    'step',
    { reports: [], remaining },
    async (agent, progress) => {
      await show(agent, progress);
      const report = await execute(agent, progress, options);
      const reports = [...progress.reports, report];
      if (report.status === 'done') {
        await agent.keep(report.result);
        const remaining = progress.remaining.slice(1);
        return remaining.length > 0 ? { next: { reports, remaining } } : { done: reports };
      }
      if (reports.filter(({ status }) => status === 'failed').length > maxReplans) return { done: reports };
      const request = agent.say('replan', {
        results: listResults(agent, progress.reports),
        step: report.step,
        reason: report.result,
        maxSteps,
        task,
      });
      return { next: { reports, remaining: await plan(agent, 'replan', request) } };
    },
  );
  await show(agent, { reports, remaining: [] });

  const { status, step } = reports.at(-1)!;
  const prompt = agent.prompt({
    guide: status === 'failed' ? agent.say('unfinishedPlan', { step }) : undefined,
    request: agent.say('synthesise', { results: listResults(agent, reports), task }),
  });
  const { text } = await agent.ask('synthesise', prompt);
  return { answer: text, stopReason: status === 'done' ? 'answered' : 'max_iterations' };
}

/** A step that meets a limit has failed, whatever the model would say of it. */
async function execute(agent: Agent, { reports, remaining }: Progress, options: Options): Promise<Report> {
  const step = remaining[0]!;
  const done = reports.filter(({ status }) => status === 'done').map((report) => report.step);
  const request = agent.say(reports.length > 0 ? 'planStep' : 'firstPlanStep', {
    results: listResults(agent, reports),
    step,
  });
  // After a list of results, a small model writes the next one itself unless its tools are named again.
  const names = agent.tools.map(({ name }) => name);
  const remind = reports.length > 0 && names.length > 0 && names.length <= FEW_TOOLS;
  const prompt = agent.prompt({
    guide: agent.say('planContext', { plan: numbered([...done, ...remaining]) }),
    request: remind ? `${request}\n${agent.say('stepTools', { names: names.join(', ') })}` : request,
  });
  const attempt = await ifUsable(
    useTools(agent, prompt, { maxIterations: options.maxStepIterations, maxRepeats: options.maxRepeats }),
  );
  if (attempt?.stopReason !== 'answered') {
    const { stopReason = 'unusable_replies', answer = '' } = attempt ?? {};
    return {
      step,
      status: 'failed',
      result: clip(agent.say('stepStopped', { stopReason, answer }), RESULT_LIMIT),
    };
  }
  const question = [...attempt.history, user(agent.say('stepReport', { step }))];
  const report = await ifUsable(
    agent.extract('report', question, z.object({ status: z.enum(['done', 'failed']) })),
  );
  return { step, status: report?.status ?? 'failed', result: clip(attempt.answer, RESULT_LIMIT) };
}

function listResults(agent: Agent, reports: readonly Report[]): string {
  return numbered(
    reports.map(
      ({ step, status, result }) =>
        `${step}\n${agent.say(status === 'done' ? 'stepDone' : 'stepFailed')} ${result}`,
    ),
  );
}

function show(agent: Agent, { reports, remaining }: Progress): Promise<void> {
  const steps = [
    ...reports.map(({ step, status }) => ({ step, status })),
    ...remaining.map((step, index) => ({ step, status: index === 0 ? 'running' : 'to do' })),
  ];
  return agent.note('plan', steps, numbered(steps.map(({ step, status }) => `[${status}] ${step}`)));
}
