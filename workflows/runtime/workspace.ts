import { ActivityFailure, ApplicationFailure } from '@temporalio/workflow';
import type { StepRef } from '../../src/core/steps.js';
import { type Snapshot, snapshotOf, type WorkspaceRef } from '../../src/core/workspace.js';
import { faultOf, type Run } from './run.js';

/** What a step gets beyond its own time limit, for a restore, `setup` and a snapshot. */
export const FILES_MARGIN_MS = 3_600_000;

/** Schedules a step on the run's latest files, and takes the files that it leaves. A fault of the files blocks it. */
export async function inWorkspace<Result extends { files?: Snapshot }>(
  run: Run,
  { step, path }: StepRef,
  access: 'read' | 'write',
  schedule: (workspace: WorkspaceRef) => Promise<Result>,
): Promise<Result> {
  const { key, input, workspace: state } = run.state;
  return run.turns.take(access, async () => {
    for (let tries = 0; ; tries++) {
      await run.meter.admit();
      const again = state!.unsaved?.includes(step) || undefined;
      const others = state!.unsaved?.filter((one) => one !== step) ?? [];
      try {
        const { head: at, resets } = state!;
        const result = await schedule({ key, at, tenant: input.tenant, again, resets });
        if (result.files) state!.head = snapshotOf(result.files);
        state!.unsaved = others;
        run.blocks.delete(path);
        return result;
      } catch (error) {
        const cause = error instanceof ActivityFailure && error.cause;
        // A dead worker's attempt is failed as an outage too, but as one to retry: that step was cut short.
        const final = cause instanceof ApplicationFailure && cause.nonRetryable;
        if (!(final && (cause.type === 'blocked' || cause.type === 'outage'))) {
          run.blocks.delete(path);
          throw error;
        }
        if (cause.details?.[0] === 'unsaved') state!.unsaved = [...others, step];
        await run.block(path, faultOf(error), tries);
      }
    }
  });
}

/** Goes back to earlier files. No worker needs to act, since the next step is told which files to find. */
export async function returnTo(run: Run, path: string, which: 'first' | 'best'): Promise<void> {
  const { state } = run;
  const files = (which === 'best' && state.workspace!.best) || run.setup.workspace!.start;
  const countReset = (): unknown => (state.workspace!.resets = (state.workspace!.resets ?? 0) + 1);
  // A job may have written since the last snapshot, so this counts even where the files seem the same.
  if (files.root === state.workspace!.head.root) return void countReset();
  await run.turns.take('write', async () => {
    const afterStep = state.fork && state.workspace!.reused;
    await run.gate.bookkeep(
      'note',
      { path, kind: 'files', data: { returnedTo: which, root: files.root }, files, afterStep },
      path,
    );
    state.workspace!.head = files;
    countReset();
    delete state.seenFiles;
  });
}
