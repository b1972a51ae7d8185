import {
  type Client,
  isGrpcServiceError,
  ServiceError,
  type WorkflowExecutionInfo,
} from '@temporalio/client';
import type { Payload } from '@temporalio/common';
import { z } from 'zod';
import { messageOf } from '../core/errors.js';
import { type Status, STATUSES } from '../core/run.js';
import { STRATEGY_NAMES, strategyOf, workflowTypeOf } from '../core/strategies.js';
import { oneLine } from '../core/text.js';
import { eventOf, isGone, readHistory, UnknownRun } from './history/reader.js';
import { RunHistory } from './history/run-history.js';
import { runOf } from './history/views.js';
import type { Server } from './server.js';
import { ENUMS, requiredTsToDate } from '../temporal-internals.js';
import type { Run } from './types.js';

const READ_AT_ONCE = 10;
const BUILT_IN_TYPES = STRATEGY_NAMES.map(workflowTypeOf);
/** For each of our final statuses, the execution statuses under which Temporal may list such a run. */
const IN_TEMPORAL: Partial<Record<Status, string[]>> = {
  completed: ['Completed'],
  failed: ['Failed', 'Terminated', 'TimedOut'],
  cancelled: ['Canceled', 'Running'],
};

export const listFilterSchema = z.strictObject({
  status: z.enum(STATUSES).optional(),
  agent: z.string().optional(),
  strategy: z.string().optional(),
  tenant: z.string().optional(),
  limit: z.int().min(1).max(10_000).default(50),
  page: z.int().min(1).default(1),
});
export type ListFilter = z.input<typeof listFilterSchema>;

interface Listed extends Pick<WorkflowExecutionInfo, 'workflowId' | 'runId' | 'type' | 'startTime'> {
  status: { code: number };
  /** From its search attributes, where it has them. */
  agent?: string;
  indexedStatus?: string;
  closeTime?: Date;
}

/** Open runs first, then the latest to end. `among` names the only agents whose runs may be seen. */
export async function listRuns(
  client: Client,
  server: Server,
  filter: z.output<typeof listFilterSchema>,
  among?: readonly string[],
): Promise<Run[]> {
  const { status, agent, strategy, tenant, limit, page } = filter;
  const wanted = (name: string): boolean => name === (agent ?? name) && (among?.includes(name) ?? true);
  const statuses =
    status && (IN_TEMPORAL[status] ?? ['Running']).map((one) => `ExecutionStatus = "${one}"`).join(' OR ');
  const runs = new Map<string, Run>();
  let batch: Listed[] = [];
  const readOne = (info: Listed): Promise<Run | undefined> =>
    currentRun(client, server, info, tenant).catch((error: unknown) => {
      if (isGone(error)) return undefined;
      if (error instanceof ServiceError || isGrpcServiceError(error)) throw error;
      return tenant === undefined ? unreadableRun(server, info, error) : undefined;
    });
  const read = async (): Promise<void> => {
    for (const run of await Promise.all(batch.map(readOne))) {
      if (run && run.status === (status ?? run.status) && wanted(run.agent)) runs.set(run.id, run);
    }
    batch = [];
  };
  for await (const info of candidates(client, statuses ?? 'ExecutionStatus != "ContinuedAsNew"')) {
    if ((info.agent && !wanted(info.agent)) || (strategy && info.type !== workflowTypeOf(strategy))) continue;
    if (batch.push(info) === READ_AT_ONCE) await read();
    if (runs.size >= limit * page) break;
  }
  await read();
  return [...runs.values()].slice(limit * (page - 1), limit * page);
}

/** The workflows that are runs. The SDK's own listing decodes every memo, and fails at one that it cannot. */
export async function* candidates(
  { workflowService, options }: Client,
  query: string,
): AsyncGenerator<Listed> {
  let nextPageToken: Uint8Array | undefined;
  do {
    const page = await workflowService.listWorkflowExecutions({
      namespace: options.namespace,
      query,
      nextPageToken,
    });
    for (const { execution, type, status, startTime, closeTime, memo, searchAttributes } of page.executions) {
      const { PerdureAgent, PerdureStatus } = searchAttributes?.indexedFields ?? {};
      if (!BUILT_IN_TYPES.includes(type!.name!) && !PerdureAgent && !memo?.fields?.origin) continue;
      yield {
        workflowId: execution!.workflowId!,
        runId: execution!.runId!,
        type: type!.name!,
        status: { code: status! },
        startTime: requiredTsToDate(startTime, 'startTime'),
        closeTime: closeTime ? requiredTsToDate(closeTime, 'closeTime') : undefined,
        agent: keywordIn(PerdureAgent),
        indexedStatus: keywordIn(PerdureStatus),
      };
    }
    nextPageToken = page.nextPageToken;
  } while (nextPageToken?.length);
}

/** Another client may have written the one keyword as a list. */
function keywordIn(attribute: Payload | undefined): string | undefined {
  const data = attribute?.data;
  return data ? [JSON.parse(Buffer.from(data).toString()) as string | string[]].flat()[0] : undefined;
}

/** What Temporal's list tells of a run whose history cannot be decoded, as under another key. */
function unreadableRun(server: Server, info: Listed, error: unknown): Run {
  const { WORKFLOW_EXECUTION_STATUS_COMPLETED: completed, WORKFLOW_EXECUTION_STATUS_CANCELED: cancelled } =
    ENUMS.WorkflowExecutionStatus;
  const ended: Record<number, Status> = { [completed]: 'completed', [cancelled]: 'cancelled' };
  const open = STATUSES.find((one) => one === info.indexedStatus) ?? 'running';
  return {
    ...runOf(new RunHistory(info.workflowId), info, server),
    agent: info.agent ?? '',
    strategy: strategyOf(info.type),
    status: info.closeTime ? (ended[info.status.code] ?? 'failed') : open,
    reason: `Unreadable: ${oneLine(messageOf(error), 400)}`,
    endedAt: info.closeTime?.toISOString() ?? null,
    unreadable: true,
  };
}

/** A completed run needs only its first and last events. For any other we read the whole latest execution. */
export async function currentRun(
  client: Client,
  server: Server,
  info: Listed,
  tenant?: string,
): Promise<Run> {
  const { workflowId: id, runId } = info;
  if (info.status.code !== ENUMS.WorkflowExecutionStatus.WORKFLOW_EXECUTION_STATUS_COMPLETED) {
    const { history, described } = await readHistory(client, id, { from: 'latest' });
    if (tenant !== undefined && tenant !== history.input.tenant) throw new UnknownRun(id);
    return runOf(history, described, server);
  }
  const history = new RunHistory(id);
  for (const event of await Promise.all([
    eventOf(client, id, runId, 'first'),
    eventOf(client, id, runId, 'closing'),
  ])) {
    if (event) history.apply(event, runId);
  }
  if (tenant !== undefined && tenant !== history.input.tenant) throw new UnknownRun(id);
  return runOf(history, info, server);
}
