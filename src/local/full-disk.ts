import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { UsageError } from '../core/errors.js';
import { isRecord } from '../core/json.js';

const TRIAL_BYTES = 1 << 20;
const WATCH_EVERY_MS = 3000;

export function isOutOfSpace(error: unknown): boolean {
  return isRecord(error) && (error.code === 'ENOSPC' || error.code === 'EDQUOT');
}

/**
 * A message, if the home's disk is full. It tries a write, since a count of free blocks knows nothing of
 * quotas or inodes. It is synchronous so that a command cannot exit with the file still there.
 */
export function fullDiskNotice(home: string): string | undefined {
  const trial = join(home, `room-${crypto.randomUUID()}`);
  try {
    writeFileSync(trial, Buffer.alloc(TRIAL_BYTES));
    return undefined;
  } catch (error) {
    if (!isOutOfSpace(error)) return undefined;
    return `The disk that holds ${home} is full. Runs cannot start or go on until you free some space.`;
  } finally {
    if (existsSync(trial)) rmSync(trial);
  }
}

export function requireRoom(home: string): void {
  const notice = fullDiskNotice(home);
  if (notice) throw new UsageError(notice);
}

/** Tells each time that the disk fills, for as long as the process lives. Temporal only retries in silence. */
export function watchDisk(home: string, warn: (notice: string) => void): void {
  let wasFull = false;
  setInterval(() => {
    const notice = fullDiskNotice(home);
    if (notice && !wasFull) warn(notice);
    wasFull = notice !== undefined;
  }, WATCH_EVERY_MS).unref();
}
