import { loadAgent } from '../../config/load-agent.js';
import { UsageError } from '../../core/errors.js';
import { open } from '../connection.js';
import { emit, EXIT, type JsonFlag, tell } from '../output.js';

export async function remove(
  id: string | undefined,
  {
    tenant,
    yes,
    force,
    json,
    agent: file,
  }: JsonFlag & { tenant?: string; yes?: true; force?: true; agent?: string },
): Promise<number> {
  if ((id === undefined) === (tenant === undefined))
    throw new UsageError("Give either a run's id or --tenant");
  if (tenant !== undefined && !yes)
    throw new UsageError("This deletes the tenant's runs, files, memory and schedules for good; add --yes");
  const agent = file === undefined ? undefined : await loadAgent(file);
  const perdure = await open(agent?.env);
  tell('Deleting. On a cluster, Temporal may need a minute.');
  const deleted = await perdure.delete(id ?? { tenant: tenant! }, { agent, force });
  const { runs, schedules, memory, warnings, notes = [] } = deleted;
  emit({ json }, deleted, () =>
    id === undefined
      ? `Deleted ${runs.length} run(s), ${schedules.length} schedule(s) and the memory of ${memory.length} scope(s).`
      : `Deleted ${id}.`,
  );
  for (const note of notes) tell(`${note}.`);
  for (const warning of warnings) tell(`Warning: ${warning}`);
  return warnings.length > 0 ? EXIT.failed : EXIT.ok;
}
