import { scheduleActivity } from '@temporalio/workflow';
import { type Delivery, WEBHOOK_ATTEMPTS, WEBHOOK_TIMEOUT_MS } from '../src/core/notify.js';

/** One delivery. Its attempts are counted, and not timed, so it does not expire while no worker runs. */
export async function perdureWebhook(delivery: Delivery): Promise<void> {
  await scheduleActivity('sendWebhook', [delivery], {
    startToCloseTimeout: 2 * WEBHOOK_TIMEOUT_MS,
    retry: { maximumAttempts: WEBHOOK_ATTEMPTS, maximumInterval: '10m' },
  });
}
