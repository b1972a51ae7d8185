/** The tools that wait. The workflow carries them out, so that no worker is held; a worker only checks their arguments. */
import { z } from 'zod';
import type { AgentConfig } from '../../src/core/agent-file.js';
import { type Duration, durationSchema, milliseconds } from '../../src/core/duration.js';
import type { ToolInfo } from '../../src/core/steps.js';
import type { ToolDefinition } from '../../src/core/tools.js';

const LONGEST_WAIT = '7d';

type WaitingTool = Omit<ToolDefinition, 'run'> & Pick<ToolInfo, 'waitsFor' | 'answerWithinMs'>;

export function waitingTools({ ask, wait }: AgentConfig['tools']): WaitingTool[] {
  return [...(ask ? [askTool(ask.timeout)] : []), ...(wait ? [waitTool(wait.max ?? LONGEST_WAIT)] : [])];
}

function askTool(timeout: Duration | undefined): WaitingTool {
  const limit = timeout === undefined ? '' : ` After ${inWords(timeout)} with no answer, you are told so.`;
  return {
    name: 'ask_user',
    description: `Ask the user a question, and wait for the answer. Ask only what you cannot find out or sensibly assume, and make the question clear by itself. The user may answer outside the choices.${limit}`,
    input: z.object({
      question: z.string().regex(/\S/, 'is empty'),
      choices: z.array(z.string()).optional(),
    }),
    effect: 'read',
    waitsFor: 'answer',
    answerWithinMs: timeout === undefined ? undefined : milliseconds(timeout),
  };
}

function waitTool(max: Duration): WaitingTool {
  return {
    name: 'wait',
    description: `Sleep at no cost, for example between two looks at something slow. One call waits at most ${inWords(max)}. Guidance from the operator ends it early.`,
    input: z.object({
      duration: durationSchema
        .refine((duration) => milliseconds(duration) <= milliseconds(max), `at most ${inWords(max)}`)
        .describe('Such as 90s, 15m, 1h30m or 2d'),
      reason: z.string().optional(),
    }),
    // A read would run beside the other reads of its turn, which are meant to come before or after the wait.
    effect: 'idempotent',
    waitsFor: 'time',
  };
}

function inWords(duration: Duration): string {
  return typeof duration === 'number' ? `${duration}s` : duration;
}
