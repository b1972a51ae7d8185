import { readHistory } from '../client/history/reader.js';
import { runOf } from '../client/history/views.js';
import { candidates } from '../client/list.js';
import type { Perdure } from '../client/perdure.js';
import type { AgentConfig } from '../core/agent-file.js';
import { messageOf } from '../core/errors.js';
import { isBuiltIn } from '../core/strategies.js';
import { createLogger, installRuntime } from './logger.js';
import { type RecordedExecution, replay } from './replay.js';

interface Rehearsal {
  /** How many open runs were replayed. */
  checked: number;
  warnings: string[];
  errors: string[];
}

/** Replays the open runs against this build: the agent's own, and with `everyAgent` the others' too. */
export async function replayRunning(
  { temporal: client, server }: Perdure,
  agent: AgentConfig,
  everyAgent: boolean,
): Promise<Rehearsal> {
  const found: Rehearsal = { checked: 0, warnings: [], errors: [] };

  async function* histories(): AsyncGenerator<RecordedExecution> {
    for await (const { workflowId: id, agent: indexedAgent } of candidates(
      client,
      'ExecutionStatus = "Running"',
    )) {
      if (!everyAgent && (indexedAgent ?? agent.name) !== agent.name) continue;
      try {
        const { history, described } = await readHistory(client, id, { from: 'latest' });
        const run = runOf(history, described, server);
        if (history.closed || !(everyAgent || run.agent === agent.name)) continue;
        if (run.agent !== agent.name && !isBuiltIn(run.strategy)) {
          found.warnings.push(
            `Run ${id} was not checked: ${run.strategy} is a strategy of the agent ${run.agent}; give its file with -a`,
          );
          continue;
        }
        yield {
          workflowId: id,
          history: await client.workflow.getHandle(id, described.runId).fetchHistory(),
        };
        found.checked++;
      } catch (error) {
        // A run that cannot be read has not been shown to be safe.
        found.errors.push(`Run ${id} could not be checked: ${messageOf(error)}`);
      }
    }
  }

  installRuntime(createLogger(agent.env, 'silent'));
  const broken = await replay(histories(), {
    workflows: agent.workflows,
    dataConverter: server.dataConverter,
  });
  found.errors.push(...broken.map(({ id, cause }) => `This build would break run ${id}: ${cause}`));
  return found;
}
