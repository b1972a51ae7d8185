import type { SeenFile } from '../../src/core/steps.js';
import type { ToolContext } from '../../src/core/tools.js';
import { runProcess } from '../../src/host/process.js';

/** Where a call does its work. It comes with each call, so that the runs of one worker can differ in it. */
export interface Environment {
  /** File tools may not leave this folder, and commands start in it. */
  folder: string;
  run: typeof runProcess;
}

/** What a built-in tool gets with each call. Users' tools are promised only `ToolContext`. */
export interface CallContext extends ToolContext {
  environment: Environment;
  /** What the run last saw of the files that this call may name. */
  seen?: SeenFile[];
}

export function localEnvironment(folder: string): Environment {
  return { folder, run: runProcess };
}
