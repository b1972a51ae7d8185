import type { Logger } from 'pino';
import type { OpenAgent } from '../../activities/index.js';
import type { Perdure } from '../client/perdure.js';
import type { Metrics } from '../worker/metrics.js';
import type { RunningWorker } from '../worker/workers.js';

export interface ServedAgent extends OpenAgent {
  /** Recorded with each run, so that `perdure resume` can check that it would use the same provider. */
  provider: string;
}

/** What the routes need from the process that serves them. */
export interface Service {
  perdure: Perdure;
  worker: Pick<RunningWorker, 'isRunning'>;
  metrics: Metrics;
  log: Logger;
  token: string | undefined;
  /** Absent for a plain worker, which serves only its health and metrics. */
  agents: ServedAgent[] | undefined;
  /** Aborts once the worker has finished its last step, and ends the requests that still wait. */
  stopped: AbortSignal;
  keepAliveMs?: number;
}
