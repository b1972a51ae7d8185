import { mkdirSync, statSync } from 'node:fs';
import PQueue from 'p-queue';
import { z } from 'zod';
import { messageOf, UsageError } from '../../../src/core/errors.js';
import { defineTool, type ToolDefinition } from '../../../src/core/tools.js';
import { Pace } from './limits.js';
import { explained, locate, type Place } from './paths.js';
import { readText } from './read.js';
import { searchFiles } from './search.js';
import { findFiles, listDirectory } from './walk.js';
import { replaceOnce, writeAtomically } from './write.js';

// Refinements stay out of the schema that the model has to read.
const shortText = z.string().refine((text) => text.length <= 1000, 'use at most 1000 characters');
const count = z.int().min(0);

/** Throws a UsageError where the root is missing and may not be made. */
export function fileTools({ root, write }: { root: string; write: boolean }): ToolDefinition[] {
  prepareRoot(root, write);
  return [...readingTools(root), ...(write ? writingTools(root) : [])];
}

function prepareRoot(root: string, write: boolean): void {
  const remedy = 'make that folder or correct tools.files.root';
  try {
    if (write) mkdirSync(root, { recursive: true });
    if (statSync(root, { throwIfNoEntry: false })?.isDirectory()) return;
  } catch (error) {
    throw new UsageError(`The files root ${root} cannot be used (${messageOf(error)}): ${remedy}`);
  }
  throw new UsageError(`The files root ${root} is not a folder: ${remedy}`);
}

function inside<T>(root: string, path: string, work: (place: Place) => Promise<T>): Promise<T> {
  return explained(path, locate(root, path).then(work));
}

function readingTools(root: string): ToolDefinition[] {
  return [
    defineTool({
      name: 'read_file',
      description: 'Read a text file.',
      effect: 'read',
      input: z.object({
        path: shortText,
        offset: count.optional().describe('First line, from 1'),
        limit: count.min(1).optional().describe('Number of lines'),
        column: count.optional().describe('Only to continue a cut line'),
      }),
      run: ({ path, ...window }, { signal }) =>
        inside(root, path, (file) => readText(file, window, new Pace(signal))),
    }),
    defineTool({
      name: 'list_directory',
      description: 'List a folder. "." is the workspace.',
      effect: 'read',
      input: z.object({ path: shortText.optional(), pattern: shortText.optional().describe('Glob') }),
      run: ({ path = '.', pattern }, { signal }) =>
        inside(root, path, (folder) => listDirectory(folder, pattern || '*', new Pace(signal))),
    }),
    defineTool({
      name: 'search_in_files',
      description: 'Find the lines that match a regular expression.',
      effect: 'read',
      input: z.object({
        pattern: shortText.min(1),
        path: shortText.optional(),
        glob: shortText.optional().describe('Such as *.py'),
      }),
      run: ({ pattern, path = '.', glob }, { signal }) =>
        inside(root, path, (start) => searchFiles(start, pattern, glob || '*', new Pace(signal))),
    }),
    defineTool({
      name: 'find_files',
      description: 'Find files by name, at any depth.',
      effect: 'read',
      input: z.object({ glob: shortText.min(1).describe('Such as *.py'), path: shortText.optional() }),
      run: ({ glob, path = '.' }, { signal }) =>
        inside(root, path, (start) => findFiles(start, glob, new Pace(signal))),
    }),
  ];
}

function writingTools(root: string): ToolDefinition[] {
  // One change at a time, so that two edits of a file both count.
  const changes = new PQueue({ concurrency: 1 });
  const change = <T>(path: string, signal: AbortSignal, work: (file: Place) => Promise<T>) =>
    changes.add(() => {
      signal.throwIfAborted();
      if (path.endsWith('/')) throw new Error(`${path} names a folder; name a file in it`);
      return inside(root, path, work);
    });
  return [
    defineTool({
      name: 'write_file',
      description: 'Create or replace a file. Makes its folders.',
      effect: 'idempotent',
      input: z.object({ path: shortText, content: z.string() }),
      run: ({ path, content }, { signal }) =>
        change(path, signal, async (file) => {
          const bytes = Buffer.from(content);
          await writeAtomically(file, bytes);
          return { path: file.name, bytes: bytes.length };
        }),
    }),
    defineTool({
      name: 'edit_file',
      description: 'Replace the text old, which must be in the file exactly once, with new.',
      effect: 'unsafe',
      input: z.object({ path: shortText, old: z.string().min(1), new: z.string() }),
      run: (edit, { signal }) =>
        change(edit.path, signal, async (file) => ({
          path: file.name,
          line_number: await replaceOnce(file, edit.old, edit.new),
        })),
    }),
  ];
}
