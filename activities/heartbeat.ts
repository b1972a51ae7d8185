import { Context } from '@temporalio/activity';

const TICK_MS = 250;
const QUIET_TICKS = 3;

/**
 * Heartbeats from a timer while work runs: at once when `details` gives something new, else every
 * third tick. A step that ends within a tick costs no heartbeat at all.
 */
export async function withHeartbeat<T>(
  work: (signal: AbortSignal) => Promise<T>,
  details: () => unknown = () => undefined,
): Promise<T> {
  const context = Context.current();
  let sent = details();
  let quiet = 0;
  const timer = setInterval(() => {
    if (details() === sent && ++quiet < QUIET_TICKS) return;
    quiet = 0;
    context.heartbeat((sent = details()));
  }, TICK_MS);
  try {
    return await work(context.cancellationSignal);
  } finally {
    clearInterval(timer);
  }
}

/** The id of the run that the current activity belongs to. */
export function currentRunId(): string {
  return Context.current().info.workflowExecution!.workflowId;
}
