import type { Env } from '../core/agent-file.js';

/** With `done` and `total`, in bytes, this is a bar; without them, a one-line notice. */
export type Progress = { label: string; done?: number; total?: number };

export interface LocalOptions {
  env: Env;
  onProgress?(progress: Progress): void;
}

const REPORT_EVERY_MS = 100;

/** Reports a bar's position often enough for a terminal, and always at its end. */
export function progressBar(options: LocalOptions, label: string, total: number): (done: number) => void {
  let reportedAt = -Infinity;
  return (done) => {
    if (done < total && performance.now() - reportedAt < REPORT_EVERY_MS) return;
    reportedAt = performance.now();
    options.onProgress?.({ label, done, total });
  };
}
