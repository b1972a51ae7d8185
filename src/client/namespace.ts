import type { Client } from '@temporalio/client';
import { UsageError } from '../core/errors.js';
import { SEARCH_ATTRIBUTES } from '../core/search-attributes.js';
import { ENUMS, GRPC_STATUS } from '../temporal-internals.js';

const SHORT_RETENTION_DAYS = 30;
const TYPES = ENUMS.IndexedValueType;

interface NamespaceFacts {
  searchAttributes: boolean;
  warnings: string[];
}

/** How long the namespace keeps histories, or Infinity if the server won't say. Throws if there is no such namespace. */
export async function retentionDays({ workflowService, options: { namespace } }: Client): Promise<number> {
  const described = await workflowService
    .describeNamespace({ namespace })
    .catch((error: { code?: number }) => {
      if (error.code === GRPC_STATUS.notFound)
        throw new UsageError(`Temporal has no namespace ${namespace}; create it, or set TEMPORAL_NAMESPACE`);
    });
  return Number(described?.config?.workflowExecutionRetentionTtl?.seconds ?? Infinity) / 86_400;
}

/** On a user's own cluster: registers the search attributes if allowed, and warns of settings that limit perdure. */
export async function examineNamespace(
  client: Client,
  { embedded, namespace }: { embedded: boolean; namespace: string },
): Promise<NamespaceFacts> {
  if (embedded) return { searchAttributes: true, warnings: [] };
  const warnings: string[] = [];
  const days = await retentionDays(client);
  if (days < SHORT_RETENTION_DAYS) {
    warnings.push(
      `Namespace ${namespace} deletes finished histories after ${days} day(s); raise its retention, or set record in the agent file`,
    );
  }

  const names = Object.keys(SEARCH_ATTRIBUTES);
  const usable = (): Promise<boolean> =>
    succeeds(client.workflow.count(names.map((name) => `${name} IS NOT NULL`).join(' AND ')));
  if (await usable()) return { searchAttributes: true, warnings };
  const searchAttributes = Object.fromEntries(
    Object.entries(SEARCH_ATTRIBUTES).map(([name, type]) => [
      name,
      TYPES[`INDEXED_VALUE_TYPE_${type.toUpperCase() as Uppercase<typeof type>}`],
    ]),
  );
  if (
    !(await succeeds(client.connection.operatorService.addSearchAttributes({ namespace, searchAttributes })))
  )
    warnings.push(`Runs get no search attributes until these are registered: ${names.join(', ')}`);
  return { searchAttributes: await usable(), warnings };
}

function succeeds(request: Promise<unknown>): Promise<boolean> {
  return request.then(() => true).catch(() => false);
}
