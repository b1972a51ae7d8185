import { connect, type Perdure } from '../client/perdure.js';
import type { Env } from '../core/agent-file.js';
import { showProgress } from './output.js';

/** The connection lasts as long as the command does. */
export function open(env?: Env): Promise<Perdure> {
  return connect({ env, onProgress: showProgress });
}
