/** A run needs whatever its history names, and all that its snapshots lead to. */
import { isRecord } from '../../core/json.js';
import type { Setup } from '../../core/steps.js';
import type { Snapshot } from '../../core/workspace.js';
import { PackReader } from '../../host/snapshot/packs.js';
import { ENUMS, tsToMs } from '../../temporal-internals.js';
import { readHistory, unlessGone } from '../history/reader.js';
import type { Source } from '../history/views.js';
import { folderOf, objectName, type Stores } from './index.js';

/** How far a store's clock may lag behind Temporal's. */
const SKEW_MS = 60_000;

export interface Named {
  tenant: string | undefined;
  setup: Setup | undefined;
  pictures: Set<string>;
  snapshots: Snapshot[];
  /** Since when a step has been at work that may store what no history names yet. */
  busySince: number;
}

export async function namedBy({ temporal }: Source, id: string): Promise<Named | undefined> {
  const pictures = new Set<string>();
  const look = (value: unknown): void => {
    if (typeof value !== 'object' || !value) return;
    if (isRecord(value) && typeof value.sha256 === 'string' && /^[0-9a-f]{64}$/.test(value.sha256))
      pictures.add(value.sha256);
    Object.values(value).forEach(look);
  };
  const reading = await readHistory(temporal, id, { onEvent: look }).catch(unlessGone);
  if (!reading) return undefined;
  const { input, setup, files } = reading.history;
  const first = [
    input.given,
    input.continues?.base,
    input.continues?.head,
    setup?.workspace?.base,
    setup?.workspace?.start,
  ];
  const busy = (reading.described.raw.pendingActivities ?? []).filter(
    ({ state, activityType }) =>
      state !== ENUMS.PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED &&
      /^(prepare|callTool|runCheck)$/.test(activityType?.name ?? ''),
  );
  return {
    tenant: input.tenant,
    setup,
    pictures,
    snapshots: [...first.filter((one) => one !== undefined), ...files.all],
    busySince: reading.described.closeTime
      ? Infinity
      : Math.min(...busy.map((one) => tsToMs(one.lastStartedTime ?? one.scheduledTime))),
  };
}

/** The objects of one location that some runs need. */
export class Needed {
  readonly names = new Set<string>();
  private readonly tenants = new Map<string, { visited: Set<string>; busySince: number }>();

  constructor(readonly stores: Stores) {}

  async add({ tenant, setup, pictures, snapshots, busySince }: Named): Promise<void> {
    const known = this.tenants.get(folderOf(tenant)) ?? { visited: new Set<string>(), busySince };
    this.tenants.set(folderOf(tenant), known);
    known.busySince = Math.min(known.busySince, busySince);
    const need = (hash: string): unknown => this.names.add(objectName(tenant, hash));
    pictures.forEach(need);
    if (setup?.workspace?.destination?.earlier) need(setup.workspace.destination.earlier);
    const reader = new PackReader(this.stores.of(tenant));
    // One store may be mounted at several paths, so a run that recorded another still needs what is found here.
    const recordedHere = setup?.store === this.stores.location;
    for (const snapshot of snapshots)
      if (recordedHere || (await reader.has(snapshot))) await reader.mark(snapshot, need, known.visited);
  }

  /** An object of this name that was written since then may be a running step's. */
  since(name: string): number {
    return (this.tenants.get(name.slice(0, name.indexOf('/') + 1))?.busySince ?? Infinity) - SKEW_MS;
  }
}
