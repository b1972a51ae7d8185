import { UsageError } from '../errors.js';
import { Scrubber } from '../scrubber.js';
import { oneLine } from '../text.js';
import { LIMITS } from './schema.js';

export const REMOVED_SECRET = '[secret]';

const SECRET_NAME =
  '(?:pass(?:word|wd|phrase)|secret|token|(?:api|access|private|secret|account|encryption)[_ -]?key|credentials?)';
/** A quoted value, also inside JSON that is itself in a string; else a bare word. */
const VALUE = String.raw`(?:\\"[^"]{1,4000}"|"(?:[^"\\]|\\.){1,4000}"|'[^']{1,4000}'|\\?["']?[^\s"'&,;}]+)`;
/** What follows a field's name in a validator's message, and is no value. */
const COMPLAINT = String.raw`(?!(?:invalid|required|expected|missing|must|too|null|undefined)\b)`;

const SHAPES = [
  /-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[^]*?(?:-----END [A-Z ]{0,30}KEY-----|$)/g,
  /(?<![\w-])(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|tvly-|AIza|ya29\.)[\w-]{16,}/g,
  /\b(?:(?:hf|npm|gsk|whsec)_[A-Za-z0-9]{24,}|(?:AKIA|ASIA)[A-Z0-9]{16}\b)/g,
  /(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*/g,
];
/** The first group is the label, which stays. */
const LABELLED = [
  /(:\/\/[^\s/:@]{0,200}:)[^\s/]{1,400}(?=@)/g,
  /(authorization\\?["']?[:=] ?\\?["']?(?:(?:bearer|basic|token) )?)(?!bearer |basic |token )[\w.~+/=-]{8,}/gi,
  /(\bbearer )(?=[a-z]{0,19}[\d_.~+/=-][\w.~+/=-]|[a-z]{20})[\w.~+/=-]{8,}/gi,
  /(\bcookie: ?)[\w-]{1,100}=[^\n"']+/gi,
  /([?&](?:key|sig|signature|x-amz-signature)=)[^\s&"']+/gi,
  /((?:\s-u|--user) [^\s:]{1,100}:)[^\s"']+/g,
  new RegExp(String.raw`(--[a-z-]{0,30}${SECRET_NAME} )(?!-)${VALUE}`, 'gi'),
  new RegExp(String.raw`((?<!unexpected )${SECRET_NAME}(?:\\?["'])? ?[:=] {0,8})${COMPLAINT}${VALUE}`, 'gi'),
];

/** Removes the given values and whatever looks like a key, a token or a password. */
export function scrub(text: string, secrets: readonly string[] = []): string {
  let clean = Scrubber.of(secrets, REMOVED_SECRET).scrub(text);
  for (const shape of SHAPES) clean = clean.replace(shape, REMOVED_SECRET);
  for (const labelled of LABELLED) clean = clean.replace(labelled, withoutValue);
  return clean;
}

/** Keeps the value's quotes, so that JSON stays JSON. */
function withoutValue(match: string, label: string): string {
  const quote = /^\\?["']/.exec(match.slice(label.length))?.[0] ?? '';
  return `${label}${quote}${REMOVED_SECRET}${quote}`;
}

/** Text as it is remembered: one printable line. Scrubbing comes first, since half a secret has no shape. */
export function memorable(text: string, limit: number, secrets: readonly string[] = []): string {
  const clean = scrub(text.slice(0, 64_000), secrets);
  return oneLine(clean.replace(/[\s\p{Cc}\p{Cs}\u202a-\u202e\u2066-\u2069]+/gu, ' '), limit);
}

/** A fix or a note that someone wrote. It is refused rather than cut. */
export function entryText(text: string, kind: 'fix' | 'note', secrets: readonly string[] = []): string {
  const limit = LIMITS[kind];
  if (text.length > limit)
    throw new UsageError(
      `A ${kind} holds up to ${limit} characters and this one has ${text.length}: shorten it`,
    );
  const line = memorable(text, limit, secrets);
  if (!line) throw new UsageError(`The ${kind} is empty: give it some text`);
  return line;
}
