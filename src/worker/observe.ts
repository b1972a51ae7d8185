import { ApplicationFailure, Context } from '@temporalio/activity';
import type { InjectedSinks } from '@temporalio/worker';
import { LRUCache } from 'lru-cache';
import type { OpenAgent } from '../../activities/index.js';
import { currentRunId } from '../../activities/heartbeat.js';
import { addressOf, settingsFor } from '../../activities/model/endpoint.js';
import { verdictOf } from '../core/checks.js';
import type { CallUsage, Role } from '../core/model.js';
import type { RunEnd, RunEndSink } from '../core/run-end.js';
import type { Origin } from '../core/run.js';
import {
  type Activities,
  checkResultOf,
  type ModelResult,
  type StepRef,
  type ToolOutcome,
  type ToolStep,
} from '../core/steps.js';

/** One attempt at a step. It holds names and numbers, and no text of a user or a model. */
export interface StepReport {
  agent: string;
  run: string;
  step: number;
  kind: 'model' | 'tool' | 'check';
  attempt: number;
  /** `failed` is an attempt with no result. Any other status ends the step. */
  status: ToolOutcome['status'] | 'failed';
  /** The class of what went wrong, such as `outage` or `truncated`. */
  fault?: string;
  /** Absent where the work was done elsewhere: by a skill, another worker or an operator. */
  ms?: number;
  role?: Role;
  provider?: string;
  /** The model that replied, else the one asked for. */
  model?: string;
  /** Absent where the agent file leaves the name to the endpoint. */
  requestedModel?: string;
  /** Where the call went, without a path, query or login. Absent for the local model. */
  origin?: string;
  finishReason?: string;
  usage?: CallUsage;
  /** Absent for a name that the model made up. */
  tool?: string;
  check?: string;
}

export interface RunReport extends RunEnd {
  agent: string;
  run: string;
  ms: number;
}

export interface Observer {
  step(report: StepReport): void;
  ended(report: RunReport): void;
}

type Facts = Partial<StepReport>;

/** The same activities, telling the observers of every step. */
export function observed(
  activities: Activities,
  { agent, registry }: OpenAgent,
  observers: Observer[],
): Activities {
  if (observers.length === 0) return activities;

  /** `after` gives undefined for a result that does not end the step. */
  async function watch<Result>(
    { step }: StepRef,
    known: Facts & Pick<StepReport, 'kind'>,
    work: () => Promise<Result>,
    after: (result: Result) => Facts | undefined,
  ): Promise<Result> {
    const { info, cancellationSignal } = Context.current();
    const started = performance.now();
    const tell = (facts: Facts): void => {
      const report: StepReport = {
        agent: agent.name,
        run: currentRunId(),
        step,
        attempt: info.attempt,
        status: 'ok',
        ms: Math.round(performance.now() - started),
        ...known,
        ...facts,
      };
      for (const observer of observers) observer.step(report);
    };
    const result = await work().catch((error: unknown) => {
      const type = (error instanceof ApplicationFailure && error.type) || 'crash';
      tell({ status: 'failed', fault: cancellationSignal.aborted ? 'interrupted' : type });
      throw error;
    });
    const facts = after(result);
    if (facts) tell(facts);
    return result;
  }

  const called = ({ tool }: ToolStep): Pick<StepReport, 'kind' | 'tool'> => ({
    kind: 'tool',
    tool: registry.tools.has(tool) ? tool : undefined,
  });

  return {
    ...activities,
    callModel(step) {
      const { role } = step;
      const settings = settingsFor(agent, role, step.model);
      const { provider, name: model } = settings;
      const origin = provider === 'local' ? undefined : URL.parse(addressOf(settings, agent.env))?.origin;
      return watch(
        step,
        { kind: 'model', role, provider, model, requestedModel: model, origin },
        () => activities.callModel(step),
        replied,
      );
    },
    callTool: (step) =>
      watch(
        step,
        called(step),
        () => activities.callTool(step),
        // `concludeCall` ends a step whose outcome is unknown.
        ({ status }) => (status === 'unknown' ? { status: 'failed', fault: 'unknown' } : { status }),
      ),
    callInline: (step) =>
      watch(
        step,
        called(step),
        () => activities.callInline(step),
        ({ result }) => ({ status: result.status }),
      ),
    admitCall: (step) =>
      watch(
        step,
        called(step),
        () => activities.admitCall(step),
        (admission) => ('refused' in admission ? { status: 'error' } : undefined),
      ),
    concludeCall: (step) =>
      watch(
        step,
        called(step),
        () => activities.concludeCall(step),
        ({ status }) => ({ status, ms: undefined }),
      ),
    runCheck: (step) =>
      watch(
        step,
        { kind: 'check', check: step.check ?? 'output' },
        () => activities.runCheck(step),
        (result) => ({ status: verdictOf(checkResultOf(result).failures).pass ? 'ok' : 'error' }),
      ),
  };
}

function replied(result: ModelResult): Facts {
  if ('overflow' in result) return { status: 'error', fault: 'overflow' };
  const { model, usage, problem, finishReason } = result;
  return { model, usage, finishReason, status: problem ? 'error' : 'ok', fault: problem?.kind };
}

export function runEndSink(agent: string, observers: Observer[]): InjectedSinks<RunEndSink> {
  // A run's last workflow task ends it again if its first try timed out.
  const told = new LRUCache<string, true>({ max: 1000 });
  return {
    perdure: {
      runEnded: {
        fn({ workflowId: run, runId, memo, startTime }, end) {
          if (told.has(runId)) return;
          told.set(runId, true);
          // The memo's time survives rollovers, but another starter than ours leaves none.
          const began = Date.parse((memo?.origin as Origin | undefined)?.at ?? '') || startTime.getTime();
          const report = { agent, run, ...end, ms: Math.max(0, Date.now() - began) };
          for (const observer of observers) observer.ended(report);
        },
      },
    },
  };
}
