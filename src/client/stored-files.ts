/** Frees the objects of a store that no run needs: for `gc`, and when runs are deleted. */
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import type { AgentConfig, Env } from '../core/agent-file.js';
import { type Duration, durationSchema, milliseconds } from '../core/duration.js';
import { messageOf, parseInput, UsageError } from '../core/errors.js';
import type { Setup } from '../core/steps.js';
import { homeStore, storeLocation } from '../host/paths.js';
import { readHistory, unlessGone } from './history/reader.js';
import type { Source } from './history/views.js';
import { recordedStores, Stores } from './store/index.js';
import { namedBy, Needed } from './store/needed.js';
import { candidates } from './visibility.js';
import { folderKeyOf, removeWorkingFolders } from './workspace/working-folders.js';

/** Long enough for S3's times, which are rounded up, and for Temporal to list a new run that has the same files. */
const SETTLE_MS = 2000;
const graceSchema = z.union([z.literal([0, '0s']), durationSchema]).default('1d');

export interface GcOptions {
  agent?: AgentConfig;
  /** What was written this lately is spared, since a run that is just starting may name it. A day unless said. */
  grace?: Duration;
}

export interface Freed {
  store: string;
  freed: { objects: number; bytes: number };
  kept: { objects: number; bytes: number };
  /** This machine's working folders of runs that have ended. */
  folders: number;
}

export async function gc(source: Source, { agent, grace }: GcOptions): Promise<Freed> {
  const env = agent?.env ?? envOf(source);
  const stores = new Stores(agent ? storeLocation(agent) : homeStore(env), source, env);
  const since = Date.now() - milliseconds(parseInput(graceSchema, grace, 'Bad grace'));
  const swept = await sweep(source, stores, since, () => true);
  return { store: stores.location, ...swept, folders: await removeWorkingFolders(source.temporal, env) };
}

/**
 * Call it once runs have ended and before they are deleted, and its result after: that frees what they alone
 * needed, and this machine's working folders of them.
 */
export async function filesOfRuns(source: Source, ids: readonly string[]): Promise<() => Promise<void>> {
  const byStore = new Map<string, Needed>();
  for (const id of ids) {
    const named = await namedBy(source, id);
    if (!named || named.pictures.size + named.snapshots.length === 0) continue;
    const stores = storesOf(source, named);
    if (!byStore.has(stores.location)) byStore.set(stores.location, new Needed(stores));
    // A damaged snapshot must not keep a run from being deleted. What it hides is left to `gc`.
    await byStore
      .get(stores.location)!
      .add(named)
      .catch(() => {});
  }
  const keys = await folderKeysOf(source, ids);
  const since = Date.now() + SETTLE_MS / 2;
  return async () => {
    // First, since any other run that cannot be read fails the sweep.
    await removeWorkingFolders(source.temporal, envOf(source), keys);
    if (byStore.size > 0) await sleep(since + SETTLE_MS - Date.now());
    for (const { stores, names } of byStore.values())
      await sweep(source, stores, since, (name) => names.has(name), ids);
  };
}

/** The same for all the runs of a tenant. Its result removes every object of the tenant, whatever names it. */
export async function filesOfTenant(
  source: Source,
  tenant: string,
  ids: readonly string[],
): Promise<() => Promise<void>> {
  const inHome = storesOf(source, {});
  const all = new Map([[inHome.location, inHome]]);
  for (const id of ids) {
    const reading = await readHistory(source.temporal, id, { from: 'latest' }).catch(unlessGone);
    const stores = storesOf(source, reading?.history ?? {});
    all.set(stores.location, stores);
  }
  const keys = await folderKeysOf(source, ids);
  return async () => {
    for (const stores of all.values())
      for await (const object of stores.list({ tenant })) await stores.remove(object);
    await removeWorkingFolders(source.temporal, envOf(source), keys);
  };
}

/** Removes the chosen objects that are older than `since`, and that no run needs. */
async function sweep(
  source: Source,
  stores: Stores,
  since: number,
  chosen: (name: string) => boolean,
  deleted: readonly string[] = [],
): Promise<Pick<Freed, 'freed' | 'kept'>> {
  const needed = new Needed(stores);
  const read = new Set(deleted);
  for await (const { workflowId: id } of candidates(source.temporal, 'WorkflowId != ""')) {
    if (read.has(id)) continue;
    read.add(id);
    try {
      const named = await namedBy(source, id);
      if (named) await needed.add(named);
    } catch (error) {
      throw new UsageError(
        `No stored file was freed, since run ${id} cannot be read: ${messageOf(error)}. Mend that, or delete the run`,
      );
    }
  }
  const report = { freed: { objects: 0, bytes: 0 }, kept: { objects: 0, bytes: 0 } };
  for await (const object of stores.list()) {
    const sparedFrom = Math.min(since, needed.since(object.name));
    const unneeded = chosen(object.name) && !needed.names.has(object.name) && object.writtenAt < sparedFrom;
    const tally = unneeded && (await stores.remove(object, sparedFrom)) ? report.freed : report.kept;
    tally.objects++;
    tally.bytes += object.bytes;
  }
  return report;
}

/** A run that no worker has prepared has recorded no store, and its given files are most likely in the home. */
function storesOf(source: Source, { setup }: { setup?: Setup }): Stores {
  return recordedStores(source, setup) ?? new Stores(homeStore(envOf(source)), source);
}

async function folderKeysOf({ temporal }: Source, ids: readonly string[]): Promise<string[]> {
  const keys: string[] = [];
  for (const id of ids) keys.push((await folderKeyOf(temporal, id))?.key ?? '');
  return keys;
}

function envOf({ server }: Source): Env {
  return server.env ?? process.env;
}
