import { isRecord, parseJson } from '../json.js';
import { digest, sliceText } from '../text.js';

// Signatures are stored, so a change to these rules orphans counts and fixes.
// Every pattern is bounded or can start only where a word does, which keeps the time linear.

const ERROR_LIMIT = 64_000;
/** Where a long error was clipped depends on what varies in it, so only its two ends count. */
const SIGNIFICANT = 8000;

const MONTH = '(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}';
const WEEKDAY = '(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?';
const TIME_UNIT = '(?:[nuµμm]s|(?:nano|micro|milli)?sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|days?|s|h)';
const NUMBER = String.raw`\d{1,15}(?:[.,]\d{1,20}){0,3}`;
const NAMED_BY_ID =
  'request|req|trace|session|transaction|job|task|run|process|thread|worker|attempt|user|customer|account|' +
  'order|invoice|ticket|issue|record|item|message|container|pod|commit|connection';
const FILE_FAULT = '(?:no such file|file not found|(?:is|not) a directory|permission denied)';
const FILE_NAME =
  /\.(?:[cm]?[jt]sx?|jsonl?|ya?ml|toml|ini|conf|txt|md|[ct]sv|xml|html?|css|py|rb|go|rs|java|c|h|cpp|sh|sql|db|log|lock|tmp|bak|dat|bin|sock|pdf|png|jpe?g|zip|gz|docx?|xlsx?)$/i;

type Rule = [pattern: RegExp, replace: string | ((match: string) => string)];
const pattern = (source: string, flags: string = 'gi'): RegExp => new RegExp(source, flags);

const RULES: Rule[] = [
  [/\[\d+ of \d+ (?:characters|bytes) left out/g, '[left out'],

  [/(?<![\w+.-])[a-z][\w+.-]{0,20}:\/\/[^\s"'<>)]*[^\s"'<>).,;:]/gi, '<url>'],
  // Paths go early, because they can hold dates and ids; only a date with slashes goes before them.
  [/(?<![\w/])(?:\d{4}\/\d\d\/\d\d|\d\d?\/\d\d?\/\d{4})(?![\w/])/g, '<time>'],
  [/(["'`])(?:[a-z]:\\|~?\/|\.\.?\/)[\w.@~-][^"'`]{0,400}\1/gi, '$1<path>$1'],
  [/(?<=\b(?:open|scandir|l?stat|mkdir|rmdir|unlink|access|realpath|directory:) )'[^']{1,400}'/g, "'<path>'"],
  [pattern(String.raw`(?<=: )[^\s:']{1,400}(?=: ${FILE_FAULT})`), '<path>'],
  [
    /(?<=\b(?:no such (?:file or directory|file|directory|folder)|(?:file|directory|path) not found): )[^\s,;']+/gi,
    '<path>',
  ],
  [
    /<\/\w+>|(?:\b[A-Za-z]:(?=\\))?[\p{L}\p{N}_.@~+/\\-]+(?:\(\)| is not (?:a function|defined))?/gu,
    pathOrWord,
  ],
  [/<path>(?:(?::\d+){1,2}|\(\d+, ?\d+\))/g, '<path>'],

  [/(?<![\w.+-])[\w.+-]+@[a-z][\w-]*(?:\.[\w-]+)+/gi, '<address>'],
  [/\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b/gi, '<id>'],
  [/\b(?:[0-9a-f]{2}:){5}[0-9a-f]{2}\b|\b0x[0-9a-f]{6,}\b(?<!\b0x[8c]0[0-9a-f]{6})/gi, '<address>'],
  [
    /\b\d{1,3}(?:\.\d{1,3}){3}(?::\d{1,5})?\b|\[(?!\d\d?:\d\d(?::\d\d)?\])[0-9a-f]{0,4}:[0-9a-f:]{1,40}\](?::\d{1,5})?/gi,
    '<address>',
  ],
  [
    /(?<![\w:])(?:(?:[0-9a-f]{1,4}:){7}|(?:[0-9a-f]{1,4}:){1,6}:|::)[0-9a-f:]{0,30}\d[0-9a-f]{0,3}\b/gi,
    '<address>',
  ],
  [/\blocalhost(?::\d{1,5})?\b|(?<=\b(?:ENOTFOUND|EAI_AGAIN|resolve host:) )[\w.-]+/g, '<address>'],

  [/\b\d{4}-\d\d-\d\d(?:T(?=\d\d:\d\d)[\d:.]{5,20}(?:Z|[+-]\d\d:?\d\d)?|\b)/g, '<time>'],
  [pattern(String.raw`\b${WEEKDAY}(?:\d\d? ${MONTH}|${MONTH} \d\d?)\b(?:,? \d{4})?`, 'g'), '<time>'],
  [
    /(?<![\w:])\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?: ?[AP]M)?(?: ?(?:Z|UTC|GMT))?(?: ?[+-]\d\d:?\d\d)?/g,
    '<time>',
  ],
  [/<time>(?:,? <time>){0,3}(?: (?:[A-Z]{1,3}T )?20\d\d\b)?/g, '<time>'],
  // A bare "m" is as likely metres, so it counts only beside another unit or after a word of time.
  [
    pattern(String.raw`(?<![\w.])(?:\d{1,9}[dhm] ?){0,3}${NUMBER} ?${TIME_UNIT}(?![\w/^])`, 'g'),
    '<duration>',
  ],
  [/(?<=\b(?:after|in|took) )(?:\d{1,9}h)?\d{1,9}m\b(?!\/)/g, '<duration>'],
  [
    pattern(String.raw`(?<=(?:duration|elapsed|took|timeout|retry.after)(?:_?ms)?"?[:=]? ?)${NUMBER}`),
    '<duration>',
  ],

  [/(?<![\w.-])[a-z][\w-]*(?:\.[\w-]+)+:\d{2,5}\b(?!:\d)/gi, '<address>'],
  [/(?<=[a-z>\]]):\d+:\d+\b|(?<=[\s:]):\d{2,5}\b/gi, ':<n>'],
  [/(?<=\b(?:to|on|at|reach|tcp|dial) )[a-z][\w-]*:\d{2,5}\b/gi, '<address>'],
  [/\b(port|line|column|col|row|position|offset|char)(["']?[:=]? ?)\d+/gi, '$1$2<n>'],

  [
    /((?:\b|_)(?:[ptu]?id|uuid|ID|PID)|[a-z]I[dD]|\bId)(["']?(?:[:=] ?| )["']?)(?=[\w-]{0,64}\d)[\w-]+/g,
    '$1$2<id>',
  ],
  [/((?:request|req|trace|correlation|session)[ _-]?id["']?[:=] ?["']?)[\w-]+/gi, '$1<id>'],
  [
    pattern(String.raw`\b((?:${NAMED_BY_ID})[ _=-]["']?)(?:(?:[a-z]{1,8}[_-]?)?\d[\w-]*|[a-f]{7,}\b[\w-]*)`),
    '$1<id>',
  ],
  [/#\d+\b/g, '#<id>'],
  [/\b\w{7,}/g, idOrWord],
  // Short numbers are statuses and limits, and carry meaning. Long ones are ids, unless they are called codes.
  [/\b(?=\d{4})(?<!(?:code|error|errno|status|sqlstate|ORA|exit)["']?[:= ]{0,2}["'(-]?)\d+\b/gi, '<id>'],
];

/** `km/h`, `Europe/Paris` and `math.log()` are not paths. */
function pathOrWord(match: string): string {
  const word = match.endsWith('.') ? match.slice(0, -1) : match;
  const rooted = /^(?:[A-Za-z]:\\|\\\\|(?:~|\.\.?)?\/)[^/\\]/.test(word);
  const parts = word.split(/[/\\]/);
  const nested = parts.length > 2 && parts.some((part) => part.length > 3);
  return rooted || nested || FILE_NAME.test(word) ? `<path>${match.slice(word.length)}` : match;
}

/** Hashes and random tokens mix letters and digits in a way that `float64` and `TS2345` do not. */
function idOrWord(word: string): string {
  const hex = /^(?:[a-z]{1,12}_)?[0-9a-f]{7,}$/i.test(word) && /[a-f]/i.test(word) && /\d/.test(word);
  const numbered = /^[a-z]{1,12}_\d{3,}$/.test(word);
  const digitRuns = word.match(/\d+/g)?.length ?? 0;
  const random = /^[a-z]{2,8}_[A-Za-z0-9]{16,}$/.test(word) && /[A-Z\d]/.test(word);
  return hex || numbered || random || (word.length >= 12 && digitRuns >= 3) ? '<id>' : word;
}

/** An error as one line of prose: a command's JSON result becomes its exit code and output. */
export function errorText(error: string): string {
  const text = gist(error, ERROR_LIMIT);
  const result = parseJson(text);
  const prose =
    isRecord(result) && 'returncode' in result
      ? [
          `exit ${JSON.stringify(result.returncode)}:`,
          ...Object.keys(result)
            .sort()
            .map((key) => result[key]),
        ]
          .filter((part) => typeof part === 'string')
          .join(' ')
      : text.includes('{"')
        ? text.replace(/\\(?:u001b\[[\d;]{0,20}m|[nrt"\\])/g, unescaped)
        : text;
  return prose
    .replace(/\p{Cc}\[[\d;]{0,20}m/gu, '')
    .replace(/\s+/g, ' ')
    .trim();
}

function unescaped(escape: string): string {
  return escape === '\\"' || escape === '\\\\' ? escape.slice(1) : escape.length > 2 ? '' : ' ';
}

/** Both ends of a long error: some name their cause first, and a traceback names it last. */
export function gist(text: string, limit: number): string {
  const half = Math.floor((limit - 3) / 2);
  return text.length <= limit ? text : `${sliceText(text, 0, half)} … ${sliceText(text, text.length - half)}`;
}

/** An error without what varies between occurrences of one mistake. */
export function normaliseError(error: string): string {
  const normal = RULES.reduce(
    (text, [rule, replace]) =>
      typeof replace === 'string' ? text.replace(rule, replace) : text.replace(rule, replace),
    errorText(error),
  );
  return gist(normal.replace(/ +/g, ' ').trim(), SIGNIFICANT);
}

/** A mistake's name. It starts with a letter so that no model or shell takes it for a number. */
export function signatureOf(tool: string, error: string): string {
  return `m${digest(`${tool}\n${normaliseError(error)}`).slice(0, 8)}`;
}
