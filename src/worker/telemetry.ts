import type { Logger } from 'pino';
import type { Env } from '../core/agent-file.js';
import { messageOf, UsageError } from '../core/errors.js';
import type { Observer } from './observe.js';

interface Telemetry {
  observers: Observer[];
  close(): Promise<void>;
}

/** A log line for each step and each run's end, and traces where the environment names a collector. */
export async function openTelemetry(env: Env, log: Logger, namespace: string): Promise<Telemetry> {
  const lines: Observer = {
    step: (report) =>
      report.status === 'failed' ? log.warn(report, 'attempt failed') : log.info(report, 'step'),
    ended: (report) => log[report.status === 'failed' ? 'warn' : 'info'](report, 'run ended'),
  };
  const url = collectorOf(env);
  const tracing = url ? new (await import('./tracing.js')).Tracing(url, env, namespace) : undefined;
  if (url && env.OTEL_EXPORTER_OTLP_PROTOCOL === 'grpc') {
    log.warn('Traces are sent over HTTP, not gRPC; name the HTTP port of the collector, usually 4318');
  }
  return {
    observers: tracing ? [lines, tracing] : [lines],
    close: async () =>
      tracing
        ?.close()
        .catch((error: unknown) => log.warn(`The last traces were not sent: ${messageOf(error)}`)),
  };
}

function collectorOf(env: Env): string | undefined {
  if (/^true$/i.test(env.OTEL_SDK_DISABLED ?? '') || env.OTEL_TRACES_EXPORTER === 'none') return undefined;
  const { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: own, OTEL_EXPORTER_OTLP_ENDPOINT: base } = env;
  const url = own ?? (base && `${base.replace(/\/+$/, '')}/v1/traces`);
  if (!url || (/^https?:\/\//i.test(url) && URL.canParse(url))) return url;
  throw new UsageError(
    `OTEL_EXPORTER_OTLP_${own ? 'TRACES_' : ''}ENDPOINT is not an HTTP address; give one such as http://localhost:4318`,
  );
}
