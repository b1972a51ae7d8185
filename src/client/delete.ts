/** Deletes a run, or all that a tenant has. Nothing here needs a worker, and every step can be repeated. */
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, isGrpcServiceError } from '@temporalio/client';
import { z } from 'zod';
import { tenantSchema } from '../core/attribution.js';
import { messageOf, parseInput } from '../core/errors.js';
import { ENUMS } from '../temporal-internals.js';
import { isGone, tenantOf, UnknownRun, unlessGone } from './history/reader.js';
import type { Source } from './history/views.js';
import { eachLimited, type Execution, purge } from './purge.js';
import { filesOfRuns, filesOfTenant } from './stored-files.js';
import { deleteTenantMemory, deleteTenantSchedules } from './tenant.js';
import { anyOf, candidates, indexConditions, isRun } from './visibility.js';

/** A step learns that its run has ended from the answer to a heartbeat. Until then it may write memory or files. */
const STEPS_STOP_MS = 6000;
const IDS_A_QUERY = 100;
/** Each names its run and its tenant. */
const WEBHOOKS = 'WorkflowType = "perdureWebhook"';

export type DeleteTarget = string | { tenant: string };

export interface Deleted {
  runs: string[];
  schedules: string[];
  /** The scopes in which the tenant had a memory. */
  memory: string[];
  /** What may be left, and why. */
  warnings: string[];
}

export function deleteTarget(source: Source, target: DeleteTarget): Promise<Deleted> {
  if (typeof target === 'string') return deleteRun(source, target);
  const { tenant } = parseInput(z.strictObject({ tenant: tenantSchema }), target, "Give a run's id, or a tenant");
  return deleteTenant(source, tenant);
}

async function deleteRun(source: Source, id: string): Promise<Deleted> {
  const { temporal } = source;
  if (!id || id.length > 1000) throw new UnknownRun(id);
  const known = await endRuns(temporal, [id]);
  // A deletion that was interrupted may have left earlier executions.
  if (known.length === 0 && (await candidates(temporal, anyOf('WorkflowId', [id])).next()).done)
    throw new UnknownRun(id);
  const warnings: string[] = [];
  const warn = (error: unknown): void =>
    void warnings.push(`The run's stored files are left for \`perdure gc\`. ${messageOf(error)}`);
  const freeFiles = await filesOfRuns(source, [id]).catch(warn);
  await purgeRuns(temporal, [id], known);
  await freeFiles?.().catch(warn);
  return { runs: [id], schedules: [], memory: [], warnings };
}

async function deleteTenant(source: Source, tenant: string): Promise<Deleted> {
  const { temporal } = source;
  const schedules = await deleteTenantSchedules(temporal, tenant);
  const runs = new Set<string>();
  let found = await runsOf(temporal, tenant);
  // Each pass takes long enough for the list to show the runs that had only just started.
  do {
    const known = await endRuns(temporal, found.ids);
    const freeFiles = await filesOfTenant(source, tenant, found.ids);
    // Files go first, since only the runs know of their stores.
    await freeFiles();
    await purgeRuns(temporal, found.ids, known);
    found.ids.forEach((id) => runs.add(id));
    found = await runsOf(temporal, tenant);
  } while (found.ids.length > 0);
  const memory = await deleteTenantMemory(temporal, tenant);
  const warnings = [...found.unreadable].map(
    ([id, cause]) => `Run ${id} is left, since its tenant cannot be read: ${cause}`,
  );
  return { runs: [...runs], schedules, memory, warnings };
}

/** Every execution's input names its tenant, so this finds even the remains of a run. */
async function runsOf(
  client: Client,
  tenant: string,
): Promise<{ ids: string[]; unreadable: Map<string, string> }> {
  const listed = new Map<string, Execution>();
  for await (const one of candidates(client, 'WorkflowId != ""', {
    narrowed: await indexConditions(client, { tenant }),
  }))
    if (!listed.has(one.workflowId)) listed.set(one.workflowId, one);
  const ids: string[] = [];
  const unreadable = new Map<string, string>();
  await eachLimited([...listed.values()], async (execution) => {
    try {
      if ((await tenantOf(client, execution)) === tenant) ids.push(execution.workflowId);
    } catch (error) {
      if (isGone(error)) return;
      if (isGrpcServiceError(error)) throw error;
      unreadable.set(execution.workflowId, messageOf(error));
    }
  });
  return { ids, unreadable };
}

/** Terminates the open runs, since a cancel would need a worker. Returns each run's last execution. */
async function endRuns({ workflowService, options }: Client, ids: readonly string[]): Promise<Execution[]> {
  const { namespace, identity } = options;
  const last: Execution[] = [];
  let stepsUnderWay = false;
  await eachLimited(ids, async (workflowId) => {
    const execution = { workflowId };
    // The raw API, since a run under a lost key can be deleted too.
    const look = () => workflowService.describeWorkflowExecution({ namespace, execution }).catch(unlessGone);
    let described = await look();
    if (!described || !isRun(described.workflowExecutionInfo!)) return;
    if (!described.workflowExecutionInfo!.closeTime) {
      await workflowService
        .terminateWorkflowExecution({ namespace, identity, workflowExecution: execution, reason: 'deleted' })
        .catch(unlessGone);
      described = (await look()) ?? described;
      stepsUnderWay ||= described.pendingActivities.some(
        ({ state }) => state !== ENUMS.PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED,
      );
    }
    last.push({ workflowId, runId: described.workflowExecutionInfo!.execution!.runId! });
  });
  if (stepsUnderWay) await sleep(STEPS_STOP_MS);
  return last;
}

async function purgeRuns(client: Client, ids: readonly string[], known: Execution[]): Promise<void> {
  const queries: string[] = [];
  for (let from = 0; from < ids.length; from += IDS_A_QUERY)
    {
    const some = ids.slice(from, from + IDS_A_QUERY);
    queries.push(anyOf('WorkflowId', some), `${WEBHOOKS} AND ${anyOf('ParentWorkflowId', some)}`);
  }
  await purge(client, queries, { known });
}
