/** Gauges of the runs that are open. No worker holds a run that waits, so they come from Temporal's visibility store. */
import type { Client } from '@temporalio/client';
import type { Logger } from 'pino';
import { Gauge, type Registry } from 'prom-client';
import { z } from 'zod';
import { anyOf, executions, isRun, keywordIn } from '../client/visibility.js';
import { messageOf } from '../core/errors.js';
import { agentQueue } from '../core/run.js';
import { decodeMapFromPayloads, tsToMs } from '../temporal-internals.js';

const OPEN = ['running', 'waiting', 'blocked', 'paused'] as const;
/** Half of Prometheus's usual time-out, so that the other metrics still arrive while Temporal is down. */
const DEADLINE_MS = 5000;

const memoSchema = z.object({
  state: z
    .object({
      status: z.enum(OPEN),
      pending: z.array(z.object({ since: z.iso.datetime().optional() })).default([]),
    })
    .default({ status: 'running', pending: [] }),
  since: z.iso.datetime().optional(),
});

interface OpenRun {
  queue: string;
  status: string;
  since: number;
}

export function trackOpenRuns(
  registry: Registry,
  client: Client,
  agents: readonly { name: string }[],
  log: Logger,
): void {
  const queues = agents.map(({ name }) => agentQueue(name));
  let reading: Promise<OpenRun[] | undefined> | undefined;
  // Both gauges, and scrapes that overlap, share one reading.
  const read = (): Promise<OpenRun[] | undefined> =>
    (reading ??= client
      .withDeadline(Date.now() + DEADLINE_MS, () => openRuns(client, queues))
      .catch((error: unknown) => {
        log.warn(`Could not count the open runs: ${messageOf(error)}`);
        return undefined;
      })
      .finally(() => (reading = undefined)));

  const gauge = (
    name: string,
    help: string,
    statuses: readonly string[],
    of: (runs: OpenRun[]) => number,
  ): Gauge =>
    new Gauge({
      name,
      help,
      labelNames: ['agent', 'status'],
      registers: [registry],
      async collect() {
        const runs = await read();
        // With no answer there is no sample, since a zero would end an alert.
        this.reset();
        if (!runs) return;
        for (const { name: agent } of agents) {
          const own = runs.filter(({ queue }) => queue === agentQueue(agent));
          for (const status of statuses)
            this.set({ agent, status }, of(own.filter((run) => run.status === status)));
        }
      },
    });
  gauge('perdure_open_runs', "Open runs on the agent's queue", OPEN, (runs) => runs.length);
  gauge(
    'perdure_oldest_run_age_seconds',
    'The longest that a run has now been waiting, blocked or paused',
    OPEN.filter((status) => status !== 'running'),
    (runs) => runs.reduce((most, { since }) => Math.max(most, Date.now() - since), 0) / 1000,
  );
}

async function openRuns(client: Client, queues: string[]): Promise<OpenRun[]> {
  const runs: OpenRun[] = [];
  for await (const info of executions(
    client,
    `ExecutionStatus = "Running" AND ${anyOf('TaskQueue', queues)}`,
  )) {
    if (!isRun(info)) continue;
    const memo = await decodeMapFromPayloads(client.options.loadedDataConverter, info.memo?.fields ?? {})
      .then((fields) => memoSchema.parse(fields))
      .catch(() => undefined);
    // A memo under another key cannot be read, and one of release 1 holds no time.
    const status =
      memo?.state.status ?? keywordIn(info.searchAttributes?.indexedFields?.PerdureStatus) ?? 'running';
    const asked = status === 'waiting' ? memo?.state.pending[0]?.since : undefined;
    const since = Date.parse(asked ?? memo?.since ?? '') || tsToMs(info.startTime);
    runs.push({ queue: info.taskQueue!, status, since });
  }
  return runs;
}
