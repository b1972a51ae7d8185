import { z } from 'zod';

/** What a check module or function finds wrong with a draft. */
export const findingSchema = z.object({
  rule: z.string(),
  subject: z.string().optional(),
  detail: z.string(),
});
export type Finding = z.infer<typeof findingSchema>;

export type Severity = 'fail' | 'warn';

export interface Failure extends Finding {
  severity: Severity;
  /** The check crashed, timed out or gave nothing readable. */
  crashed?: true;
}

/** A check that gave no verdict fails, whatever its severity. */
export function crashed(rule: string, detail: string): Failure {
  return { rule, detail, severity: 'fail', crashed: true };
}

export interface Verdict {
  pass: boolean;
  failures: Failure[];
}

/** `pass` is computed, never taken from a model. */
export function verdictOf(failures: Failure[]): Verdict {
  return { pass: failures.every(({ severity }) => severity === 'warn'), failures };
}

/** Orders verdicts: the fewer failures the better, and any number of warnings is better than one more. */
export function badness({ failures }: Verdict): number {
  return failures.reduce((sum, { severity }) => sum + (severity === 'fail' ? 1 : 0.001), 0);
}
