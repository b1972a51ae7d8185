import { UsageError } from '../../core/errors.js';
import { open } from '../connection.js';
import { emit, EXIT, type JsonFlag, tell } from '../output.js';

export async function remove(
  id: string | undefined,
  { tenant, yes, json }: JsonFlag & { tenant?: string; yes?: true },
): Promise<number> {
  if ((id === undefined) === (tenant === undefined))
    throw new UsageError("Give either a run's id or --tenant");
  if (tenant !== undefined && !yes)
    throw new UsageError("This deletes the tenant's runs, files, memory and schedules for good; add --yes");
  const perdure = await open();
  tell('Deleting. On a cluster, Temporal may need a minute.');
  const deleted = await perdure.delete(id ?? { tenant: tenant! });
  const { runs, schedules, memory, warnings } = deleted;
  emit({ json }, deleted, () =>
    id === undefined
      ? `Deleted ${runs.length} run(s), ${schedules.length} schedule(s) and the memory of ${memory.length} scope(s).`
      : `Deleted ${id}.`,
  );
  for (const warning of warnings) tell(`Warning: ${warning}`);
  return warnings.length > 0 ? EXIT.failed : EXIT.ok;
}
