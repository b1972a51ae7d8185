import type { Env } from '../core/agent-file.js';

/** Shown as a progress bar if it has `done` and `total` (in bytes), and otherwise as a one-line notice. */
export type Progress = { label: string; done?: number; total?: number };

export interface LocalOptions {
  env: Env;
  onProgress?(this: void, progress: Progress): void;
}

const REPORT_EVERY_MS = 100;

/** Returns a throttled reporter of bytes done. The final position is always reported. */
export function progressBar(options: LocalOptions, label: string, total: number): (done: number) => void {
  let reportedAt = -Infinity;
  return (done) => {
    if (done < total && performance.now() - reportedAt < REPORT_EVERY_MS) return;
    reportedAt = performance.now();
    options.onProgress?.({ label, done, total });
  };
}
