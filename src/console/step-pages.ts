import type { InspectedRun } from '../client/types.js';
import { get, runPath } from './api.js';

export const STEPS_A_PAGE = 50;

export type StepPage = Pick<InspectedRun, 'steps' | 'notes' | 'actions'>;

/** With no `before`, the latest steps. The server reads only their part of the history, however long the run. */
export function stepPage(id: string, before: number | undefined, signal: AbortSignal): Promise<StepPage> {
  return get(`${runPath(id)}/steps?limit=${STEPS_A_PAGE}${before ? `&before=${before}` : ''}`, signal);
}
