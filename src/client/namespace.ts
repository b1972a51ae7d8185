import type { Client } from '@temporalio/client';
import { UsageError } from '../core/errors.js';
import { SEARCH_ATTRIBUTES } from '../core/search-attributes.js';

const SHORT_RETENTION_DAYS = 30;
/** Temporal's `IndexedValueType`. */
const INDEXED = { Keyword: 2, Int: 3, Double: 4 } as const;

interface NamespaceFacts {
  searchAttributes: boolean;
  warnings: string[];
}

/** Refuses a namespace that does not exist. Infinity where the server keeps its settings to itself. */
export async function retentionDays({ workflowService, options: { namespace } }: Client): Promise<number> {
  const described = await workflowService
    .describeNamespace({ namespace })
    .catch((error: { code?: number }) => {
      if (error.code === 5)
        throw new UsageError(`Temporal has no namespace ${namespace}; create it, or set TEMPORAL_NAMESPACE`);
    });
  return Number(described?.config?.workflowExecutionRetentionTtl?.seconds ?? Infinity) / 86_400;
}

/** Registers the search attributes where it may, and tells what falls short on someone else's cluster. */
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

  const usable = (): Promise<boolean> =>
    client.workflow
      .count(
        Object.keys(SEARCH_ATTRIBUTES)
          .map((name) => `${name} IS NOT NULL`)
          .join(' AND '),
      )
      .then(
        () => true,
        () => false,
      );
  if (await usable()) return { searchAttributes: true, warnings };
  const wanted = Object.fromEntries(
    Object.entries(SEARCH_ATTRIBUTES).map(([name, type]) => [name, INDEXED[type]]),
  );
  const added = await client.connection.operatorService
    .addSearchAttributes({ namespace, searchAttributes: wanted })
    .then(
      () => true,
      () => false,
    );
  if (!added) {
    warnings.push(
      `Runs get no search attributes until these are registered: ${Object.keys(SEARCH_ATTRIBUTES).join(', ')}`,
    );
  }
  return { searchAttributes: await usable(), warnings };
}
