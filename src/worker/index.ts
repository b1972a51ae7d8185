/** `perdure/worker`: works runs. */
import type { ApiKeyFor } from '../../activities/model/activity.js';
import type { Perdure } from '../client/perdure.js';
import type { AgentConfig } from '../core/agent-file.js';
import { UsageError } from '../core/errors.js';
import { agentQueue } from '../core/run.js';
import type { ToolDefinition } from '../core/tools.js';
import type { Progress } from '../local/progress.js';
import { equip } from './equipment.js';
import { createLogger } from './logger.js';
import { type RunningWorker, runWorkers } from './workers.js';

export type { ApiKeyFor, RunningWorker };

const GRACE_MS = 120_000;

export interface WorkerOptions {
  /** From `loadAgent`. Each is served on its queue, `perdure-NAME`. */
  agents: AgentConfig[];
  /** More tools, for every one of these agents. */
  tools?: ToolDefinition[];
  apiKeyFor?: ApiKeyFor;
  /** How long running steps get to finish at `stop`: two minutes unless said. */
  graceMs?: number;
  /** Hears of downloads, such as that of the local model. */
  onProgress?(this: void, progress: Progress): void;
}

export async function startWorker(perdure: Perdure, options: WorkerOptions): Promise<RunningWorker> {
  const { agents, apiKeyFor, graceMs = GRACE_MS } = options;
  const twice = agents.find(({ name }, index) => agents.findIndex((other) => other.name === name) !== index);
  if (twice) throw new UsageError(`Two agents are named ${twice.name}; give each its own name`);
  if (!agents[0]) throw new UsageError('A worker needs at least one agent');

  const memory = perdure.memory.bind(perdure);
  const equipped = await Promise.all(agents.map((agent) => equip(agent, { ...options, memory })));
  try {
    const [fault] = equipped.flatMap(({ kit }) => kit.errors);
    if (fault) throw new UsageError(fault);
    const posts = equipped.map((equipment) => ({ equipment, taskQueue: agentQueue(equipment.agent.name) }));
    return await runWorkers(perdure, posts, createLogger(agents[0].env, 'warn'), { apiKeyFor, graceMs });
  } catch (error) {
    await Promise.all(equipped.map(({ kit }) => kit.close()));
    throw error;
  }
}
