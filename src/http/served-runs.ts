import type { WorkflowExecutionDescription } from '@temporalio/client';
import { Conflict } from '../client/control.js';
import { describe, UnknownRun } from '../client/history/reader.js';
import { RunHistory } from '../client/history/run-history.js';
import { runOf } from '../client/history/views.js';
import type { ForkOptions } from '../client/perdure.js';
import { checkStart, type StartOptions } from '../client/start.js';
import type { Run } from '../client/types.js';
import type { AgentConfig } from '../core/agent-file.js';
import type { Picture } from '../core/attachments.js';
import type { RunInput } from '../core/run-input.js';
import { agentQueue, type Origin } from '../core/run.js';
import { isBuiltIn } from '../core/strategies.js';
import { requireStrategy } from '../worker/bundle.js';
import { checkNewRun } from '../worker/open-agent.js';
import { HttpError } from './errors.js';
import type { ServedAgent, Service } from './service.js';

/** The runs of the served agents. To a caller, any other run does not exist. */
export class ServedRuns {
  readonly names: string[];

  constructor(
    private readonly service: Service,
    private readonly agents: ServedAgent[],
  ) {
    this.names = agents.map(({ agent }) => agent.name);
  }

  agent(name: string | undefined): ServedAgent | undefined {
    return this.agents.find(({ agent }) => agent.name === name);
  }

  async find(id: string): Promise<{ served: ServedAgent; described: WorkflowExecutionDescription }> {
    const described = await describe(this.service.perdure.temporal, id);
    // A run that another Temporal client started has no memo, and its queue tells its agent.
    const served = this.agent(
      originOf(described)?.agent ?? this.names.find((name) => agentQueue(name) === described.taskQueue),
    );
    if (!served) throw new UnknownRun(id);
    return { served, described };
  }

  /** A new run costs one call to Temporal. An id that exists attaches to its run. */
  async start(
    served: ServedAgent,
    options: Omit<StartOptions, 'agent' | 'files'>,
    pictures: Picture[] = [],
  ): Promise<{ run: Run; created: boolean }> {
    const { perdure } = this.service;
    const { agent, provider } = served;
    if (options.continue !== undefined) await this.find(options.continue);
    const start = checkStart(await perdure.continued({ ...options, agent }));
    requireChecks(agent, start.input.options);
    start.origin.provider = provider;
    if (agent.workflows && !isBuiltIn(start.strategy)) await requireStrategy(agent.workflows, start.strategy);
    await checkNewRun(served, start.input);
    this.requireRunning();

    const { id, strategy, input, origin } = start;
    if (await perdure.launch(start, pictures)) {
      const history = Object.assign(new RunHistory(id), { strategy, input, origin });
      return { run: runOf(history, { startTime: new Date() }, perdure.server), created: true };
    }
    const run = await perdure.get(id);
    if (run.agent !== agent.name)
      throw new Conflict(`Run ${id} exists with another agent; choose another id`);
    return { run, created: false };
  }

  async fork(id: string, options: ForkOptions): Promise<Run> {
    const { perdure } = this.service;
    const { served, described } = await this.find(id);
    const { name, file, workspace } = served.agent;
    requireChecks(served.agent, options.options);
    const origin = originOf(described);
    // A foreground run's agent may have the same name as one served here, but other tools and files.
    if (
      described.taskQueue !== agentQueue(name) &&
      (origin?.file !== file || origin?.workspace !== workspace)
    )
      throw new Conflict(
        `Run ${id} has another agent file or workspace; use \`perdure fork\` where it began`,
      );
    this.requireRunning();
    return perdure.get(await perdure.fork(id, options));
  }

  requireRunning(): void {
    if (!this.service.worker.isRunning())
      throw new HttpError(503, 'This server is stopping and starts no run; try again');
  }
}

/** A caller cannot weaken an agent's checks, as it cannot raise its budget. */
function requireChecks(agent: AgentConfig, options: RunInput['options']): void {
  if (agent.checks.length > 0 && options?.critic === false && agent.options.critic !== false)
    throw new HttpError(400, `options.critic: false would skip the checks of ${agent.name}; leave it out`);
}

function originOf({ memo }: WorkflowExecutionDescription): Origin | undefined {
  return memo?.origin as Origin | undefined;
}
