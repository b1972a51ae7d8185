import { formatDuration, LONGEST_TIMER_MS } from '../../src/core/duration.js';

const CLEAN_UP_MS = 500;

export class TimedOut extends Error {
  override name = 'TimedOut';
}

/**
 * Runs a user's code until it ends, its time is up (`TimedOut`) or `cancel` aborts (its reason).
 * Code that ignores its signal is abandoned after a moment to clean up.
 */
export async function withTimeLimit<T>(
  limitMs: number,
  cancel: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  cancel.throwIfAborted();
  const stop = new AbortController();
  const onCancel = (): void => stop.abort(cancel.reason);
  const onLimit = (): void => stop.abort(new TimedOut(`timed out after ${formatDuration(limitMs)}`));
  let timer = setTimeout(onLimit, Math.min(limitMs, LONGEST_TIMER_MS));
  const abandoned = new Promise<never>((_resolve, reject) => {
    stop.signal.addEventListener('abort', () => {
      clearTimeout(timer);
      timer = setTimeout(reject, CLEAN_UP_MS);
    });
  });
  cancel.addEventListener('abort', onCancel);
  try {
    const result = await Promise.race([work(stop.signal), abandoned]);
    // What stopped work returns may be partial.
    stop.signal.throwIfAborted();
    return result;
  } catch (error) {
    cancel.throwIfAborted();
    stop.signal.throwIfAborted();
    throw error;
  } finally {
    clearTimeout(timer);
    cancel.removeEventListener('abort', onCancel);
  }
}
