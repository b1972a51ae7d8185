/**
 * Names each change to a run's steps that came with strategy version 3. A run keeps the version that it began with,
 * because Temporal replays its history and needs the same steps in the same order.
 */
import type { Setup } from '../../src/core/steps.js';

export interface Behaviours {
  /** A step whose every attempt fell silent on one host is scheduled once more, on another if that host is lost. */
  leavesFrozenHost: boolean;
  /** A user's tool that has a built-in's name gets none of that built-in's treatment, such as `wait` in loop detection. */
  tellsOwnToolsFromBuiltIns: boolean;
  /** Before its end, a run takes a last snapshot, and sees that the store has all its files. */
  savesFilesAtEnd: boolean;
  /** While a background job is open, steps that read files take turns, since each of them leaves a snapshot. */
  readsTakeTurnsBesideJobs: boolean;
  /** The message with a failed call's result has `isError`, which adds to the prompt's size. */
  marksFailedResults: boolean;
  /** After a call with no price, a `usd` budget still counts the calls that have one. */
  countsPricedSpend: boolean;
  /** Where a rollover comes between a block and the new look at the models, the next execution takes that look. */
  refreshesModelsAfterRollover: boolean;
}

export function behavioursOf({ version }: Pick<Setup, 'version'>): Behaviours {
  const sinceRelease3 = version >= 3;
  return {
    leavesFrozenHost: sinceRelease3,
    tellsOwnToolsFromBuiltIns: sinceRelease3,
    savesFilesAtEnd: sinceRelease3,
    readsTakeTurnsBesideJobs: sinceRelease3,
    marksFailedResults: sinceRelease3,
    countsPricedSpend: sinceRelease3,
    refreshesModelsAfterRollover: sinceRelease3,
  };
}
