import { setTimeout as sleep } from 'node:timers/promises';
import type { Connection } from '@temporalio/client';
import { indexedType, SEARCH_ATTRIBUTES, type SearchAttribute } from '../../core/search-attributes.js';

const namespace = 'default';
/** A run's history is its audit trail, and Temporal would delete it after a day. */
const RETENTION_SECONDS = 10 * 365 * 86_400;
const DEFAULT_RETENTION_SECONDS = 86_400;
const CALL_TIMEOUT_MS = 10_000;
const SERVING = 1;

/** How often the server's services read the namespace's settings again. */
export const NAMESPACE_REFRESH_MS = 500;

/** Checks the server's health, lengthens its retention and registers perdure's search attributes. */
export async function prepareNamespace(address: string): Promise<void> {
  const { Connection } = await import('@temporalio/client');
  const connection = Connection.lazy({
    address,
    interceptors: [],
    channelArgs: { 'grpc.enable_http_proxy': 0 },
  });
  try {
    await connection.withDeadline(Date.now() + CALL_TIMEOUT_MS, async () => {
      const { status } = await connection.healthService.check({
        service: 'temporal.api.workflowservice.v1.WorkflowService',
      });
      if (status !== SERVING) throw new Error('it is not healthy');
      const changes = [await keepHistories(connection), await addSearchAttributes(connection)];
      // Wait until the server has seen the change, or a quick run would still get one day's retention.
      if (changes.includes(true)) await sleep(NAMESPACE_REFRESH_MS * 1.5);
    });
  } finally {
    await connection.close();
  }
}

/** Replaces Temporal's default retention, but not one that the user has set. Returns whether it did. */
async function keepHistories({ workflowService }: Connection): Promise<boolean> {
  const { msToTs, tsToMs } = await import('@temporalio/common');
  const { config } = await workflowService.describeNamespace({ namespace });
  if (tsToMs(config?.workflowExecutionRetentionTtl) !== DEFAULT_RETENTION_SECONDS * 1000) return false;
  const workflowExecutionRetentionTtl = msToTs(RETENTION_SECONDS * 1000);
  await workflowService.updateNamespace({ namespace, config: { workflowExecutionRetentionTtl } });
  return true;
}

async function addSearchAttributes({ operatorService }: Connection): Promise<boolean> {
  const { temporal } = (await import('@temporalio/proto')).default;
  const { customAttributes } = await operatorService.listSearchAttributes({ namespace });
  const missing = (Object.keys(SEARCH_ATTRIBUTES) as SearchAttribute[])
    .filter((name) => !(name in customAttributes))
    .map(
      (name) =>
        [name, temporal.api.enums.v1.IndexedValueType[`INDEXED_VALUE_TYPE_${indexedType(name)}`]] as const,
    );
  if (missing.length === 0) return false;
  await operatorService.addSearchAttributes({ namespace, searchAttributes: Object.fromEntries(missing) });
  return true;
}
