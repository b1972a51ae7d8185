/** One step of a Plan-Execute plan, as a tool loop that starts fresh. */
import { z } from 'zod';
import { type Message, user } from '../../src/core/messages.js';
import type { OptionsOf } from '../../src/core/strategies.js';
import { clip } from '../../src/core/text.js';
import { freeName, RESULT_LIMIT, type ToolSpec } from '../../src/core/tools.js';
import { type Agent, ifUsable } from '../agent.js';
import { jsonSchemaOf } from '../text/prompt-parts.js';
import { listPlan, listResults, type Progress, readerFor, type Report } from './plan-progress.js';
import { takeTurns } from './tool-loop.js';

const FEW_TOOLS = 12;

type Options = OptionsOf<'plan-execute'>;

/** A step ends by a call, or by a plain answer and a question. One that meets a limit has failed, whatever it says. */
export async function execute(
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

export function stepLimits({ maxStepIterations, maxRepeats }: Options): OptionsOf<'tool-loop'> {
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
