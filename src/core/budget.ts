import { z } from 'zod';
import { durationSchema } from './duration.js';

export const budgetSchema = z.strictObject({
  modelCalls: z.int().positive().optional(),
  tokens: z.int().positive().optional(),
  usd: z.number().positive().optional(),
  time: durationSchema.optional(),
  onLimit: z.enum(['pause', 'stop']).optional(),
});
export type Budget = z.infer<typeof budgetSchema>;
