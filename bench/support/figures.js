import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const PATIENCE_MS = 300_000;
const MS_A_TICK = 10;

export const tell = (line) => console.error(line);
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
export const shown = (value) =>
  Number(value.toPrecision(3)).toLocaleString('en', { maximumFractionDigits: 5 });
export const megabytes = (bytes) => bytes / 1e6;

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

export async function until(what, condition, intervalMs = 20) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(intervalMs)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`Gave up waiting for ${what}`);
}

/** The CPU time of a server and its children, living or dead. NaN where there is no /proc. */
export function serverCpuMs(pid) {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
    const own = fields.slice(11, 15).reduce((sum, ticks) => sum + ticks * MS_A_TICK, 0);
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [];
    return children.reduce((sum, child) => sum + (serverCpuMs(child) || 0), own);
  } catch {
    return Number.NaN;
  }
}

/** A row of the table of targets. `against` is a figure with its name, or why there is none. */
export function ratioRow(measure, unit, ours, [name, theirs], { atMost, atLeast }) {
  const target = atMost ? `at most ${atMost}x` : `at least ${atLeast}x`;
  const row = { measure, ours: `${shown(ours)} ${unit}`, target };
  if (typeof theirs !== 'number') return { ...row, against: `${name}: ${theirs}` };
  const ratio = ours / theirs;
  const met = atMost ? ratio <= atMost : ratio >= atLeast;
  return { ...row, against: `${name}: ${shown(theirs)} ${unit}`, ratio: `${shown(ratio)}x`, met };
}

export function table([head, ...rows]) {
  return [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}
