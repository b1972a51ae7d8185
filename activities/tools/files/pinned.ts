/**
 * A sandboxed job can swap a folder for a link after `locate` has looked, to lead a file tool out of the workspace.
 * So what has been opened is checked too. Only Linux can say where a descriptor leads, and only it has the sandbox.
 */
import { constants, existsSync, readlinkSync, realpathSync } from 'node:fs';
import { type FileHandle, mkdir, open } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { isWithin } from '../../context/places.js';
import type { Place } from './paths.js';

const DESCRIPTORS = '/proc/self/fd';
const CAN_PIN = process.platform === 'linux' && existsSync(DESCRIPTORS);
/** Opens a folder that may be entered but not listed. */
const O_PATH = 0o10000000;

export async function openInside({ root, real, name }: Place, flags: number): Promise<FileHandle> {
  const handle = await open(real, flags);
  const found = CAN_PIN ? readlinkSync(`${DESCRIPTORS}/${handle.fd}`) : real;
  if (found === real || isWithin(realpathSync(root), found)) return handle;
  await handle.close();
  throw new Error(`${name} has just been replaced by a link that leads outside the workspace`);
}

/** Gives `work` a path to the folder that no later change of a link can lead elsewhere. */
export async function inFolder<T>(folder: Place, work: (path: string) => Promise<T>): Promise<T> {
  if (!CAN_PIN) return work(folder.real);
  const handle = await openInside(folder, O_PATH | constants.O_DIRECTORY);
  return work(`${DESCRIPTORS}/${handle.fd}`).finally(() => handle.close());
}

/** The folder that holds a place, made if it is missing. */
export async function parentOf(place: Place): Promise<Place> {
  const parent = { ...place, real: dirname(place.real) };
  if (existsSync(parent.real)) return parent;
  // `recursive` only forgives a folder that another call has made meanwhile.
  await inFolder(await parentOf(parent), (path) =>
    mkdir(join(path, basename(parent.real)), { recursive: true }),
  );
  return parent;
}
