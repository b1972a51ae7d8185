/** Deletes what a tenant has beside its runs. Schedules go before the runs, since they start more; memory after. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { MEMORY_WORKFLOW } from '../core/memory/memory.js';
import { isGone } from './history/reader.js';
import { scheduleIds } from './schedules.js';
import { tenantMemoKey, tenantMemoryId } from './tenant-digest.js';

const POLL_MS = 250;
const PATIENCE_MS = 300_000;
/** Temporal keeps each schedule as a workflow, whose history holds the task even after the schedule is deleted. */
const SCHEDULERS = 'TemporalNamespaceDivision = "TemporalScheduler"';

/** Returns the ids of the schedules. */
export async function deleteTenantSchedules(client: Client, tenant: string): Promise<string[]> {
  const memoKey = tenantMemoKey(tenant);
  const ids = await scheduleIds(client, memoKey);
  for (const scheduleId of ids) {
    const { namespace, identity } = client.options;
    await client.workflowService.deleteSchedule({ namespace, scheduleId, identity }).catch(unlessGone);
  }
  await purge(client, SCHEDULERS, memoKey);
  return ids;
}

/** Returns the scopes in which the tenant had a memory. */
export async function deleteTenantMemory(client: Client, tenant: string): Promise<string[]> {
  const prefix = tenantMemoryId(tenant, '');
  const ids = await purge(
    client,
    `WorkflowType = "${MEMORY_WORKFLOW}" AND WorkflowId STARTS_WITH "${prefix}"`,
  );
  return ids.map((id) => id.slice(prefix.length));
}

/** Deletes every execution that a query finds, and returns the workflows' ids once Temporal has none of them. */
async function purge(client: Client, query: string, memoKey?: string): Promise<string[]> {
  const { workflowService, options } = client;
  const { namespace } = options;
  const asked = new Map<string, { workflowId: string; runId: string }>();
  const deadline = Date.now() + PATIENCE_MS;
  // Lists lag, and deletion is done in the background. So we look until two passes in a row find nothing.
  for (let emptyPasses = 0; emptyPasses < 2; await sleep(POLL_MS)) {
    let left = false;
    let nextPageToken: Uint8Array | undefined;
    do {
      const page = await workflowService.listWorkflowExecutions({ namespace, query, nextPageToken });
      for (const { execution, memo } of page.executions) {
        if (memoKey && !memo?.fields?.[memoKey]) continue;
        left = true;
        const workflowExecution = { workflowId: execution!.workflowId!, runId: execution!.runId! };
        if (asked.has(workflowExecution.runId)) continue;
        asked.set(workflowExecution.runId, workflowExecution);
        await workflowService.deleteWorkflowExecution({ namespace, workflowExecution }).catch(unlessGone);
      }
      ({ nextPageToken } = page);
    } while (nextPageToken.length > 0);
    for (const execution of asked.values())
      left ||= Boolean(
        await workflowService.describeWorkflowExecution({ namespace, execution }).catch(unlessGone),
      );
    emptyPasses = left ? 0 : emptyPasses + 1;
    if (left && Date.now() > deadline)
      throw new Error("Temporal has not finished deleting the tenant's data; run the command again");
  }
  return [...new Set([...asked.values()].map(({ workflowId }) => workflowId))];
}

function unlessGone(error: unknown): undefined {
  if (!isGone(error)) throw error;
  return undefined;
}
