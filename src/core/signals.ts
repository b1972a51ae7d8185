import { z } from 'zod';
import { budgetSchema } from './budget.js';
import { jsonObjectSchema, nestsTooDeep } from './json.js';
import { RESULT_LIMIT } from './tools.js';

/** The most characters of steering in a run. All of it is in every later prompt and checkpoint. */
export const STEERING_LIMIT = 100_000;

const step = z.int().positive().optional();
const words = z.string().regex(/\S/, 'is empty').max(RESULT_LIMIT);

/** In the Temporal UI a person can leave the argument out, or type only its main field. */
function typed<Shape extends z.ZodType>(shape: Shape, shorthand?: string): z.ZodType<z.output<Shape>> {
  return z.preprocess((value) => {
    if (value == null || value === '') return {};
    return shorthand && typeof value !== 'object' ? { [shorthand]: value } : value;
  }, shape);
}

export const actorSchema = z.strictObject({
  /** Who acts. Without it, the record names the Temporal client that sent the request. */
  by: z
    .string()
    .regex(/^[^\p{C}]{1,200}$/u, 'use 1 to 200 printable characters')
    .optional(),
});
export type Actor = z.infer<typeof actorSchema>;
const { by } = actorSchema.shape;

/** What anyone who may send a request can put in it. */
export const REQUEST_BODIES = {
  pause: z.strictObject({}),
  resume: z.strictObject({ budget: budgetSchema.optional() }),
  steer: z.strictObject({ text: words }),
  approve: z.strictObject({ step, arguments: jsonObjectSchema.optional() }),
  deny: z.strictObject({ step, reason: words.optional() }),
  resolve: z
    .strictObject({
      step,
      happened: z.string().max(RESULT_LIMIT).optional(),
      retry: z.literal(true).optional(),
    })
    .refine(
      ({ happened, retry }) => (happened === undefined) === Boolean(retry),
      'give either happened or retry',
    ),
  answer: z.strictObject({ step, text: words }),
} as const;

export const SIGNAL_BODIES = {
  pause: actorSchema,
  resume: REQUEST_BODIES.resume.extend({ by }),
  steer: REQUEST_BODIES.steer.extend({ by }),
  approve: REQUEST_BODIES.approve.extend({ by }),
  deny: REQUEST_BODIES.deny.extend({ by }),
  resolve: REQUEST_BODIES.resolve.safeExtend({ by }),
  answer: REQUEST_BODIES.answer.extend({ by }),
} as const;

export type SignalName = keyof typeof SIGNAL_BODIES;
export type SignalBody<Name extends SignalName> = z.output<(typeof SIGNAL_BODIES)[Name]>;
export type Signal = { [Name in SignalName]: { name: Name } & SignalBody<Name> }[SignalName];
export type Decision = Extract<Signal, { name: keyof typeof ANSWERS }>;
export const SIGNAL_NAMES = Object.keys(SIGNAL_BODIES) as SignalName[];

const SIGNALS: Record<SignalName, z.ZodType<object>> = {
  // Whatever comes with a pause, the sender wants the run to stop.
  pause: z.unknown().transform(() => ({})),
  resume: typed(SIGNAL_BODIES.resume),
  steer: typed(SIGNAL_BODIES.steer, 'text'),
  approve: typed(SIGNAL_BODIES.approve, 'step'),
  deny: typed(SIGNAL_BODIES.deny, 'step'),
  resolve: typed(SIGNAL_BODIES.resolve),
  answer: typed(SIGNAL_BODIES.answer, 'text'),
};

/** Undefined for a signal that cannot be understood: a signal has no way to answer. */
export function parseSignal(name: string, argument: unknown): Signal | undefined {
  if (!Object.hasOwn(SIGNALS, name) || nestsTooDeep(argument)) return undefined;
  const parsed = SIGNALS[name as SignalName].safeParse(argument);
  return parsed.success ? ({ name, ...parsed.data } as Signal) : undefined;
}

export const QUESTION_KINDS = ['approval', 'unknown_outcome', 'question'] as const;

export interface Question {
  step: number;
  kind: (typeof QUESTION_KINDS)[number];
  /** When it began to wait. */
  since?: string;
  /** When the run stops waiting for it and goes on. An approval is then denied. */
  expiresAt?: string;
}

/** The kind of question that each decision answers. */
const ANSWERS = {
  approve: 'approval',
  deny: 'approval',
  resolve: 'unknown_outcome',
  answer: 'question',
} as const;

/** Whether a signal answers a question of the run, and does not only control it. */
export function isDecision(signal: { name: string }): signal is Decision {
  return Object.hasOwn(ANSWERS, signal.name);
}

/** Whether the signal of this name answers the same kind of question as the decision. */
export function answerSameKind(name: string, decision: Decision): boolean {
  return ANSWERS[name as Decision['name']] === ANSWERS[decision.name];
}

/** The question that a decision answers. Without a step it answers only a lone question of its kind. */
export function answeredBy<Open extends Question>(
  decision: Decision,
  open: readonly Open[],
): Open | undefined {
  const kind = ANSWERS[decision.name];
  const fitting = open.filter((one) => one.kind === kind && one.step === (decision.step ?? one.step));
  return fitting.length === 1 ? fitting[0] : undefined;
}
