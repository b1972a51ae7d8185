import { digest } from '../../src/core/text.js';
import { TOOL_NAME } from '../../src/core/tools.js';

const LONGEST = 64;

/** A name that providers accept and `taken` lacks; it is added there. A valid, free name stays as it is. */
export function distinctToolName(wanted: string, taken: Set<string>): string {
  const base = TOOL_NAME.test(wanted) ? wanted : validName(wanted);
  let name = base;
  for (let n = 2; taken.has(name); n++) name = withSuffix(base, String(n));
  taken.add(name);
  return name;
}

function validName(wanted: string): string {
  const unaccented = wanted.normalize('NFKD').replace(/\p{M}/gu, '');
  const slug = unaccented
    .split(/[^a-zA-Z0-9-]+/)
    .filter(Boolean)
    .join('_');
  const whole = TOOL_NAME.test(slug) && !/(?![a-zA-Z0-9])[\p{L}\p{N}]/u.test(unaccented);
  // Where letters are lost, a digest tells names apart whatever order they come in.
  return whole ? slug : withSuffix(/[a-zA-Z0-9]/.test(slug) ? slug : 'tool', digest(wanted).slice(-6));
}

function withSuffix(name: string, suffix: string): string {
  return `${name.slice(0, LONGEST - suffix.length - 1)}_${suffix}`;
}
