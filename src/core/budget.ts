import { z } from 'zod';
import { durationSchema, milliseconds } from './duration.js';
import { UsageError } from './errors.js';

export const budgetSchema = z.strictObject({
  modelCalls: z.int().positive().optional(),
  tokens: z.int().positive().optional(),
  usd: z.number().positive().optional(),
  time: durationSchema.optional(),
  onLimit: z.enum(['pause', 'stop']).optional(),
});
export type Budget = z.infer<typeof budgetSchema>;

/** Undefined for a budget that sets nothing. */
export function ifLimiting(budget: Budget): Budget | undefined {
  return Object.values(budget).some((value) => value !== undefined) ? budget : undefined;
}

/** The agent's budget under a starter's own, which may only lower it. */
export function lowerBudget(allowed: Budget, asked: Budget = {}): Budget {
  for (const key of ['modelCalls', 'tokens', 'usd', 'time'] as const) {
    const [most, wanted] = [allowed[key], asked[key]];
    const size = key === 'time' ? milliseconds : Number;
    if (most !== undefined && wanted !== undefined && size(wanted) > size(most)) {
      throw new UsageError(
        `budget.${key} of ${wanted} is above the agent's ${most}; a start can only lower a budget, and resume raises it`,
      );
    }
  }
  return { ...allowed, ...asked };
}

/** The limit that a run has paused at, from the reason that it gives. Undefined for any other reason. */
export function limitPausedAt(reason: string | null): string | undefined {
  return /^budget reached: (\w+)/.exec(reason ?? '')?.[1];
}
