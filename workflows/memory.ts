import { condition, continueAsNew, defineSignal, setHandler, workflowInfo } from '@temporalio/workflow';
import { MEMORY_ROLLOVER_SIGNAL, MEMORY_SIGNAL } from '../src/core/memory/memory.js';
import { eventsIn, reduce, startState } from '../src/core/memory/reducer.js';
import type { MemoryState } from '../src/core/memory/schema.js';

/** Far below Temporal's limits, because every new reader and worker goes through the whole execution. */
const SIGNALS_PER_EXECUTION = 250;

/**
 * One scope's memory. Readers fold its history themselves, so its only work is to keep that history
 * short. No signal is lost: the server refuses to close an execution that has one unhandled.
 */
export async function perdureMemory(carried?: MemoryState): Promise<never> {
  const state = startState(carried);
  const signals: unknown[] = [];
  setHandler(defineSignal<[unknown]>(MEMORY_SIGNAL), (signal) => void signals.push(signal));
  let asked = false;
  setHandler(defineSignal(MEMORY_ROLLOVER_SIGNAL), () => void (asked = true));
  await condition(
    () => asked || signals.length >= SIGNALS_PER_EXECUTION || workflowInfo().continueAsNewSuggested,
  );
  return continueAsNew<typeof perdureMemory>(reduce(state, signals.flatMap(eventsIn)));
}
