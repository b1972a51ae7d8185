import { proxyActivities } from '@temporalio/workflow';

const { ask } = proxyActivities({ startToCloseTimeout: '1m' });

export const oneShot = (task) => ask(task);
