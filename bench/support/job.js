// The job that every contender does: read a book of 2 KB pages, one tool call a page.
import { createHash, randomBytes } from 'node:crypto';

const PAGE_BYTES = 2048;

export const MODEL = 'scripted';
export const INSTRUCTIONS = 'Read the pages in order, then answer.';
export const MOST_TURNS = 1_000_000;
export const TOOL = {
  name: 'read_page',
  description: 'Reads one page of a book',
  parameters: {
    type: 'object',
    properties: { book: { type: 'string' }, page: { type: 'integer' } },
    required: ['book', 'page'],
    additionalProperties: false,
  },
};

/** No two pages are alike, and none compresses much, so no store gains by chance. */
export function readPage({ book, page }) {
  const noise = createHash('shake256', { outputLength: PAGE_BYTES }).update(`${book} ${page}`);
  return `Page ${page}: ${noise.digest('base64url')}`.slice(0, PAGE_BYTES);
}

/** What the model says at the end: a digest of the pages that its last prompt holds. */
export function answerFor(pages) {
  return `The pages come to ${createHash('sha256').update(pages.join('')).digest('hex').slice(0, 16)}.`;
}

export const answerForWrites = (count) => `${count} pages are written.`;

/** A run of `turns` tool calls. A compacted run has lost its early pages, so its answer rests on the last. */
export function newJob(turns, { delayMs = 0, compacted = false, writes = false } = {}) {
  const book = randomBytes(6).toString('hex');
  const first = compacted ? turns : 1;
  const pages = Array.from({ length: turns - first + 1 }, (_, n) => readPage({ book, page: first + n }));
  const task = `Read ${turns} pages of book ${book}, think for ${delayMs} ms, and answer from page ${first} on.`;
  return { book, turns, task, answer: writes ? answerForWrites(turns) : answerFor(pages) };
}

export function jobIn(text) {
  const found = /Read (\d+) pages of book (\w+), think for (\d+) ms, and answer from page (\d+) on/.exec(
    text,
  );
  return found && { turns: +found[1], book: found[2], delayMs: +found[3], first: +found[4] };
}
