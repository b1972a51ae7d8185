import type { Client } from '@temporalio/client';
import { UsageError } from '../core/errors.js';
import {
  indexedType,
  SEARCH_ATTRIBUTES,
  type SearchAttribute,
  STATUS_ATTRIBUTES,
} from '../core/search-attributes.js';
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

/** Registers the search attributes if allowed, and warns of settings that limit perdure. */
export async function examineNamespace(
  client: Client,
  { embedded, namespace }: { embedded: boolean; namespace: string },
): Promise<NamespaceFacts> {
  const warnings: string[] = [];
  const days = embedded ? Infinity : await retentionDays(client);
  if (days < SHORT_RETENTION_DAYS) {
    warnings.push(
      `Namespace ${namespace} deletes finished histories after ${days} day(s); raise its retention, or set record in the agent file`,
    );
  }

  // An embedded server may lack some too, if an earlier release started it.
  let missing = await missingAttributes(client);
  if (missing.length > 0) {
    const searchAttributes = Object.fromEntries(
      missing.map((name) => [name, TYPES[`INDEXED_VALUE_TYPE_${indexedType(name)}`]]),
    );
    if (
      !(await succeeds(
        client.connection.operatorService.addSearchAttributes({ namespace, searchAttributes }),
      ))
    )
      warnings.push(
        `Lists scan every run until these search attributes are registered: ${missing.join(', ')}`,
      );
    missing = await missingAttributes(client);
  }
  return { searchAttributes: !missing.some((name) => name in STATUS_ATTRIBUTES), warnings };
}

/** Asks by a query, since Temporal Cloud lets no client list them. */
async function missingAttributes(client: Client): Promise<SearchAttribute[]> {
  const usable = (...names: string[]): Promise<boolean> =>
    succeeds(
      client.workflow.count(['WorkflowId = "none"', ...names.map((name) => `${name} IS NULL`)].join(' AND ')),
    );
  const names = Object.keys(SEARCH_ATTRIBUTES) as SearchAttribute[];
  if (await usable(...names)) return [];
  const each = await Promise.all(names.map((name) => usable(name)));
  return names.filter((_, index) => !each[index]);
}

function succeeds(request: Promise<unknown>): Promise<boolean> {
  return request.then(() => true).catch(() => false);
}
