import { closest } from 'fastest-levenshtein';
import { z } from 'zod';
import { isRecord } from '../core/json.js';
import { oneLine } from '../core/text.js';

export type KeyPath = readonly PropertyKey[];
export interface Fault {
  path: KeyPath;
  /** The cause and the remedy. It quotes keys but no value, since a value may be a secret. */
  message: string;
  unknownKey?: boolean;
}

const KINDS: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'keys with values',
  record: 'keys with values',
  null: 'nothing',
};

/** The parsed value, or what is wrong with it in the words of someone who writes YAML. */
export function validate<T>(schema: z.ZodType<T>, value: unknown): { data: T } | { faults: Fault[] } {
  const parsed = schema.safeParse(value, { error: wordIssue });
  return parsed.success ? { data: parsed.data } : { faults: flatten(parsed.error.issues, []) };
}

export function nearest(word: string, choices: readonly string[]): string {
  const lower = word.slice(0, 64).toLowerCase();
  const extended = choices.find((choice) => lower.length > 2 && choice.toLowerCase().startsWith(lower));
  return `did you mean "${extended ?? closest(lower, choices)}"? (valid: ${choices.join(', ')})`;
}

function flatten(issues: readonly z.core.$ZodIssue[], base: KeyPath): Fault[] {
  return issues.flatMap((issue): Fault[] => {
    const path = [...base, ...issue.path];
    if (issue.code === 'unrecognized_keys') {
      return [{ path: [...path, issue.keys[0] ?? ''], message: issue.message, unknownKey: true }];
    }
    // In a union, the branch of the value's own type is the one that the writer meant.
    const meant = issue.code === 'invalid_union' && issue.errors.find((branch) => !wantedType(branch));
    return meant ? flatten(meant, path) : [{ path, message: issue.message }];
  });
}

function wantedType(branch: readonly z.core.$ZodIssue[]): string | undefined {
  const [first] = branch;
  return first?.code === 'invalid_type' && first.path.length === 0 ? first.expected : undefined;
}

function wordIssue(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'unrecognized_keys': {
      const keys = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
      return `unknown key "${oneLine(issue.keys[0] ?? '', 40)}"; ${nearest(issue.keys[0] ?? '', keys)}`;
    }
    case 'invalid_type':
      return wrongType([issue.expected], issue.input);
    case 'invalid_union':
      return wrongType(
        issue.errors.flatMap((branch) => wantedType(branch) ?? []),
        issue.input,
      );
    case 'invalid_value':
      return `not a valid choice; use one of ${issue.values.join(', ')}`;
    case 'too_small':
      if (issue.origin === 'string') return 'is empty; fill it in or remove it';
      return `too small; use ${issue.inclusive ? 'at least' : 'more than'} ${issue.minimum}`;
    case 'too_big':
      return `too large; use at most ${issue.maximum}`;
    default:
      return undefined;
  }
}

function wrongType(types: string[], found: unknown): string {
  const wanted = types.map((type) => KINDS[type] ?? type).join(', or ');
  if (found == null) return `is missing; give ${wanted}`;
  const scalar = typeof found !== 'object';
  if (scalar && types.includes('string')) return `found ${kindOf(found)}; put it in quotes if it is text`;
  if (scalar && types.includes('array')) return `found ${kindOf(found)}; give a list, as in [a, b]`;
  const quoted = typeof found === 'string' && /^(true|false|[\d.]+)$/.test(found);
  return `found ${kindOf(found)}; give ${wanted}${quoted ? ', without quotes' : ''}`;
}

function kindOf(value: unknown): string {
  if (Array.isArray(value)) return 'a list';
  if (typeof value === 'boolean') return String(value);
  if (isRecord(value) && Object.getPrototypeOf(value) !== Object.prototype) return 'a value that is not JSON';
  return KINDS[typeof value] ?? `a ${typeof value}`;
}
