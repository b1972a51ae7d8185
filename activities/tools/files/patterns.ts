import { RE2JS } from 're2js';
import { messageOf } from '../../../src/core/errors.js';

/** RE2 takes time in proportion to the text times the compiled pattern; this caps the second. */
const MOST_INSTRUCTIONS = 1000;
const GLOB_PART = /\\.|(?<![^/{,])\*\*(?:\/|(?![^},]))|\*+|\[[!^]?[^\]]+\]|./gsu;

/** The expression for a part of a line, given which of the line's ends that part holds. */
export type LinePattern = (startsLine: boolean, endsLine: boolean) => RE2JS;

export function compilePattern(pattern: string): LinePattern {
  const remedy = 'escape ( [ { * + ? with \\, and use no lookaround or backreference';
  // A long line is searched in parts. An extra "." at each cut keeps ^, $ and \b from matching there.
  const [whole, first, last, middle] = [
    pattern,
    `(?:${pattern}).`,
    `.(?:${pattern})`,
    `.(?:${pattern}).`,
  ].map((source) => compile(source, 'pattern', remedy));
  return (startsLine, endsLine) => (startsLine ? (endsLine ? whole : first) : endsLine ? last : middle)!;
}

/**
 * Tests relative paths; a glob without a slash matches a name at any depth.
 * Translated here because glob libraries emit backtracking expressions, which `*a*a*a*a*a*a*b` hangs.
 */
export function compileGlob(glob: string): (path: string) => boolean {
  if (/^[/~]|(^|[/{,])\.\.([/},]|$)/.test(glob)) {
    throw new Error('a glob cannot be absolute or hold ".."; give the folder as path');
  }
  let braces = 0;
  const body = glob.replace(/^\.\//, '').replace(GLOB_PART, (part) => {
    if (part === '**/') return '(?:.*/)?';
    if (part.startsWith('*')) return part === '**' ? '.*' : '[^/]*';
    if (part === '?') return '[^/]';
    // Brackets also stand for themselves, as in app/[id]/page.tsx.
    if (/^\[./s.test(part)) return `(?:${part.replace(/^\[[!^]/, '[^/')}|${RE2JS.quote(part)})`;
    if (part === '{') braces++;
    else if (braces === 0 || !',}'.includes(part)) return RE2JS.quote(part.replace(/^\\(?=.)/s, ''));
    else if (part === '}') braces--;
    return { '{': '(?:', ',': '|', '}': ')' }[part]!;
  });
  const anyFolder = glob.includes('/') ? '' : '(?:.*/)?';
  const regex = compile(`(?s)^${anyFolder}${body}$`, 'glob', 'use *, **, ?, [a-z] and {a,b}');
  return (path) => regex.test(path);
}

function compile(source: string, what: string, remedy: string): RE2JS {
  let regex: RE2JS;
  try {
    regex = RE2JS.compile(source);
  } catch (error) {
    const cause = messageOf(error).replace(/^error parsing regexp: |: `.*/gs, '');
    throw new Error(`the ${what} is invalid (${cause}); ${remedy}`);
  }
  if (regex.programSize() > MOST_INSTRUCTIONS)
    throw new Error(`the ${what} is too complex; use a simpler one`);
  return regex;
}
