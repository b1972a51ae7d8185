/** What the run knows of its files, so that `write_file` never overwrites a change that the model has not seen. */
import type { RunState } from '../../../src/core/checkpoint.js';
import type { SeenFile, ToolOutcome } from '../../../src/core/steps.js';
import type { Call } from './handlers.js';

const MOST_FILES = 200;
const WRITERS = ['write_file', 'edit_file'];

export function noteFiles(state: RunState, { name, tool }: Call, { seen, status }: ToolOutcome): void {
  if (seen) {
    const others = (state.seenFiles ?? []).filter(({ file }) => file !== seen.file);
    state.seenFiles = [...others, seen].slice(-MOST_FILES);
  } else if (tool && tool.effect !== 'read' && status !== 'denied') {
    if (!WRITERS.includes(name) || status === 'unknown') noteCommand(state);
  }
}

export function noteCommand(state: RunState): void {
  state.seenFiles &&= state.seenFiles.map((one) => ({ ...one, commandSince: true }));
}

/** Only the worker can resolve a path, so it gets every file whose name has the same ASCII letters and digits. */
export function seenFor(state: RunState, { name, arguments: { path } }: Call): SeenFile[] | undefined {
  if (!WRITERS.includes(name) || typeof path !== 'string') return undefined;
  return state.seenFiles?.filter(({ file }) => roughName(file) === roughName(path));
}

function roughName(path: string): string {
  return path
    .slice(path.lastIndexOf('/') + 1)
    .normalize('NFD')
    .replace(/\W/g, '')
    .toLowerCase();
}
