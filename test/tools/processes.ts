import { spawnSync } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { expect, vi } from 'vitest';

const PATIENCE = { timeout: 30_000, interval: 25 };

/** Waits until a process has written its id to the file. */
export function pidIn(file: string) {
  return vi.waitFor(async () => {
    const pid = Number(await readFile(file, 'utf8'));
    expect(pid).toBeGreaterThan(1);
    return pid;
  }, PATIENCE);
}

/** A zombie counts as ended: a container may have nothing that reaps orphans. */
export function expectEnded(pid: number) {
  return vi.waitFor(async () => {
    const state =
      process.platform === 'linux'
        ? (await readFile(`/proc/${pid}/stat`, 'utf8').catch(() => '')).replace(/^.*\) /, '')
        : spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).stdout;
    expect(state.trim()).toMatch(/^(Z|$)/);
  }, PATIENCE);
}
