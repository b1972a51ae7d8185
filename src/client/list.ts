import type { Client, WorkflowExecutionInfo } from '@temporalio/client';
import { z } from 'zod';
import { type Status, STATUSES } from '../core/run.js';
import { STRATEGY_NAMES, workflowTypeOf } from '../core/strategies.js';
import { eventOf, readHistory } from './history/reader.js';
import { RunHistory } from './history/run-history.js';
import { runOf } from './history/views.js';
import type { Server } from './server.js';
import type { Run } from './types.js';

const READ_AT_ONCE = 10;
const BUILT_IN_TYPES = STRATEGY_NAMES.map(workflowTypeOf);
/** The statuses that Temporal may give a run with ours. */
const IN_TEMPORAL: Partial<Record<Status, string[]>> = {
  completed: ['Completed'],
  failed: ['Failed', 'Terminated', 'TimedOut'],
  cancelled: ['Canceled', 'Running'],
};

export const listFilterSchema = z.strictObject({
  status: z.enum(STATUSES).optional(),
  agent: z.string().optional(),
  strategy: z.string().optional(),
  limit: z.int().min(1).max(10_000).default(50),
  page: z.int().min(1).default(1),
});
export type ListFilter = z.input<typeof listFilterSchema>;

/** Open runs first, then the latest to end. `among` names the only agents whose runs may be seen. */
export async function listRuns(
  client: Client,
  server: Server,
  filter: z.output<typeof listFilterSchema>,
  among?: readonly string[],
): Promise<Run[]> {
  const { status, agent, strategy, limit, page } = filter;
  const wanted = (name: string): boolean => name === (agent ?? name) && (among?.includes(name) ?? true);
  const statuses =
    status && (IN_TEMPORAL[status] ?? ['Running']).map((one) => `ExecutionStatus = "${one}"`).join(' OR ');
  const candidates = client.workflow.list({ query: statuses ?? 'ExecutionStatus != "ContinuedAsNew"' });
  const runs = new Map<string, Run>();
  let batch: WorkflowExecutionInfo[] = [];
  const read = async (): Promise<void> => {
    for (const run of await Promise.all(batch.map((info) => currentRun(client, server, info)))) {
      if (run.status === (status ?? run.status) && wanted(run.agent)) runs.set(run.id, run);
    }
    batch = [];
  };
  for await (const info of candidates) {
    const indexed = info.typedSearchAttributes.get({ name: 'PerdureAgent', type: 'KEYWORD' });
    const isRun = BUILT_IN_TYPES.includes(info.type) || indexed || info.memo?.origin;
    if (!isRun || (indexed && !wanted(indexed)) || (strategy && info.type !== workflowTypeOf(strategy)))
      continue;
    if (batch.push(info) === READ_AT_ONCE) await read();
    if (runs.size >= limit * page) break;
  }
  await read();
  return [...runs.values()].slice(limit * (page - 1), limit * page);
}

/** A completed run is told by two events. Any other needs its latest execution. */
export async function currentRun(
  client: Client,
  server: Server,
  info: Omit<WorkflowExecutionInfo, 'raw'>,
): Promise<Run> {
  const { workflowId: id, runId } = info;
  if (info.status.name !== 'COMPLETED') {
    const { history, described } = await readHistory(client, id, { from: 'latest' });
    return runOf(history, described, server);
  }
  const history = new RunHistory(id);
  for (const event of await Promise.all([
    eventOf(client, id, runId, 'first'),
    eventOf(client, id, runId, 'closing'),
  ])) {
    if (event) history.apply(event, runId);
  }
  return runOf(history, info, server);
}
