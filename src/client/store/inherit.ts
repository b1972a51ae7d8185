/** Gives a fork or a continued run its own holds on the files and pictures that it takes over. */
import { UsageError } from '../../core/errors.js';
import { describeRaw } from '../history/reader.js';
import type { Source } from '../history/views.js';
import { eachLimited } from '../purge.js';
import type { ParentRun, Start } from '../start.js';
import type { Hold } from './holds.js';
import { recordedStores } from './index.js';
import { ReachableObjects, References } from './needed.js';

/**
 * Call it before the run is created. It holds the objects that `inherited` names, and then checks that no deletion of the
 * parent has begun: until then the parent keeps them in place. It returns false where this process can't read them, as with
 * no keys for the store. The run may start all the same, and deletions then read its history.
 */
export async function holdInherited(
  source: Source,
  { id, input: { tenant } }: Start,
  parent: ParentRun,
  inherited: unknown,
): Promise<boolean> {
  const references = new References().add(inherited);
  if (references.isEmpty) return true;
  const stores = recordedStores(source, parent);
  if (!stores) return false;
  const read = await describeRaw(source.temporal, parent.id, parent.runId);
  const key = read?.workflowExecutionInfo!.firstRunId ?? parent.runId;
  const [store, holds] = [stores.of(tenant), await stores.holds(tenant).catch(() => undefined)];
  const added: Hold[] = [];
  const hold = async (): Promise<boolean> => {
    const reachable = new ReachableObjects(store);
    await reachable.add(references, { skipAbsent: false });
    const hashes = [...reachable.hashes];
    // A folder of this name may exist here too, and not be the workers' store.
    if (!(await store.has(hashes[0]!))) return false;
    await eachLimited(
      hashes,
      async (hash) => void added.push(await holds!.add(hash, { run: id, starting: true })),
    );
    return true;
  };
  const held = await hold().catch(() => false);
  const deleting = await holds?.isBeingDeleted(parent.id, key).catch(() => undefined);
  // Temporal is asked last, since a deletion removes its mark once the run is gone.
  const current = await describeRaw(source.temporal, parent.id);
  if (!deleting && current?.workflowExecutionInfo!.firstRunId === key) return held && deleting === false;
  await eachLimited(added, (one) => holds!.release(one));
  throw new UsageError(`Run ${parent.id} is being deleted, with its files; start a new run`);
}
