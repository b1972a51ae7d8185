import { mkdirSync, statSync } from 'node:fs';
import PQueue from 'p-queue';
import { z } from 'zod';
import { messageOf, UsageError } from '../../../src/core/errors.js';
import type { ToolDefinition } from '../../../src/core/tools.js';
import type { CallContext } from '../environment.js';
import { Pace } from './limits.js';
import { inside, type Place } from './paths.js';
import { readText } from './read.js';
import { searchFiles } from './search.js';
import { findFiles, listDirectory } from './walk.js';
import { replaceOnce, writeAtomically } from './write.js';

// A refinement, unlike `.max()`, adds nothing to the schema in the prompt.
const shortText = z.string().refine((text) => text.length <= 1000, 'use at most 1000 characters');
const count = z.int().min(0);
/** One change at a time, so that two edits of a file both count. */
const changes = new PQueue({ concurrency: 1 });

/** Throws a UsageError where the root is missing and may not be made. */
export function fileTools({ root, write }: { root: string; write: boolean }): ToolDefinition[] {
  const remedy = 'make that folder or correct tools.files.root';
  try {
    if (write) mkdirSync(root, { recursive: true });
    const offered = TOOLS.filter(({ effect }) => write || effect === 'read');
    if (statSync(root, { throwIfNoEntry: false })?.isDirectory()) return offered;
  } catch (error) {
    throw new UsageError(`The files root ${root} cannot be used (${messageOf(error)}): ${remedy}`);
  }
  throw new UsageError(`The files root ${root} is not a folder: ${remedy}`);
}

/** A tool that works on its `path`, which must lie inside the call's folder. */
function fileTool<Args extends { path?: string }>(
  tool: Omit<ToolDefinition<Args>, 'run'> & { work(place: Place, args: Args, pace: Pace): Promise<object> },
): ToolDefinition<Args> {
  function run(args: Args, { environment, signal }: CallContext): Promise<unknown> {
    const { path = '.' } = args;
    const work = () => inside(environment.folder, path, (place) => tool.work(place, args, new Pace(signal)));
    if (tool.effect === 'read') return work();
    if (path.endsWith('/')) throw new Error(`${path} names a folder; name a file in it`);
    return changes.add(() => (signal.aborted ? Promise.reject(signal.reason) : work()));
  }
  return { ...tool, run };
}

export const readFile = fileTool({
  name: 'read_file',
  description: 'Read a text file.',
  effect: 'read',
  input: z.object({
    path: shortText,
    offset: count.optional().describe('First line, from 1'),
    limit: count.min(1).optional().describe('Number of lines'),
    column: count.optional().describe('Only to continue a cut line'),
  }),
  work: (file, window, pace) => readText(file, window, pace),
});

const TOOLS: ToolDefinition[] = [
  readFile,
  fileTool({
    name: 'list_directory',
    description: 'List a folder. "." is the workspace.',
    effect: 'read',
    input: z.object({ path: shortText.optional(), pattern: shortText.optional().describe('Glob') }),
    work: (folder, { pattern }, pace) => listDirectory(folder, pattern || '*', pace),
  }),
  fileTool({
    name: 'search_in_files',
    description: 'Find the lines that match a regular expression.',
    effect: 'read',
    input: z.object({
      pattern: shortText.min(1),
      path: shortText.optional(),
      glob: shortText.optional().describe('Such as *.py'),
    }),
    work: (start, { pattern, glob }, pace) => searchFiles(start, pattern, glob || '*', pace),
  }),
  fileTool({
    name: 'find_files',
    description: 'Find files by name, at any depth.',
    effect: 'read',
    input: z.object({ glob: shortText.min(1).describe('Such as *.py'), path: shortText.optional() }),
    work: (start, { glob }, pace) => findFiles(start, glob, pace),
  }),
  fileTool({
    name: 'write_file',
    description: 'Create or replace a file. Makes its folders.',
    effect: 'idempotent',
    input: z.object({ path: shortText, content: z.string() }),
    async work(file, { content }) {
      await writeAtomically(file, Buffer.from(content));
      return { path: file.name, bytes: Buffer.byteLength(content) };
    },
  }),
  fileTool({
    name: 'edit_file',
    description: 'Replace the text old, which must be in the file exactly once, with new.',
    effect: 'unsafe',
    input: z.object({ path: shortText, old: z.string().min(1), new: z.string() }),
    work: async (file, args) => ({
      path: file.name,
      line_number: await replaceOnce(file, args.old, args.new),
    }),
  }),
];
