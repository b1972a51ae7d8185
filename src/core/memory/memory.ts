import type { MemoryEvent, MemoryState } from './schema.js';

/** Every worker polls this queue. */
export const MEMORY_QUEUE = 'perdure-memory';
export const MEMORY_WORKFLOW = 'perdureMemory';
/** Its one argument is a list of events. */
export const MEMORY_SIGNAL = 'record';
/** Makes the workflow continue as new, which stores its whole state again under the worker's key. */
export const MEMORY_ROLLOVER_SIGNAL = 'rollOver';

export function memoryWorkflowId(scope: string): string {
  return `perdure-memory:${scope}`;
}

/** One scope's memory. */
export interface Memory {
  /** Durable once it resolves. An event whose key was seen lately changes nothing. */
  write(events: MemoryEvent[]): Promise<void>;
  /** Includes every write that this object has finished. */
  read(): Promise<MemoryState>;
}
