import { ActivityFailure, type ActivityOptions, TemporalFailure, TimeoutFailure } from '@temporalio/workflow';
import { messageOf } from '../../../src/core/errors.js';
import type { JsonObject } from '../../../src/core/json.js';
import type { Pending } from '../../../src/core/run.js';
import type { Decision } from '../../../src/core/signals.js';
import type { Admission, ToolInfo, ToolOutcome, ToolStep } from '../../../src/core/steps.js';
import { clip } from '../../../src/core/text.js';
import { RESULT_LIMIT } from '../../../src/core/tools.js';
import { ONE_TOOL_CALL } from '../../../src/core/usage.js';
import type { Round } from '../../agent.js';
import { learnFrom, recentFailure } from './experience.js';
import { RETRIED } from '../gate.js';
import type { Scope } from '../journal.js';
import type { Run } from '../run.js';

/** A false time-out here is not retried but reported as unknown, so it gets more patience. */
const ONCE: ActivityOptions = { ...RETRIED, heartbeatTimeout: '6s', retry: { maximumAttempts: 1 } };
/** The activity keeps the tool's time limit itself; this margin catches a worker that cannot. */
const MARGIN_MS = 15_000;

export interface Call {
  name: string;
  arguments: JsonObject;
  /** Undefined where the caller has no such tool. */
  tool: ToolInfo | undefined;
  within: string | undefined;
  runSkill(scope: Scope, instructions: string, args: JsonObject): Promise<ToolOutcome>;
}

/** One tool step: its approval, its activity, and what follows an unknown outcome. */
export async function callTool(run: Run, scope: Scope, call: Call): Promise<ToolOutcome> {
  const decision = run.replay.decisionAt(scope.path);
  const recorded = call.tool?.skill ? undefined : run.replay.take<ToolOutcome>(scope.path);
  const result = recorded ? withEdit(run, recorded, decision) : await perform(run, scope, call);
  run.meter.charge(ONE_TOOL_CALL);
  learnFrom(run.state, call, result);
  run.endStep(scope.path);
  return result;
}

async function perform(run: Run, scope: Scope, call: Call): Promise<ToolOutcome> {
  const { tool } = call;
  const reused = tool?.skill ? run.replay.renumber(scope.path) : undefined;
  let step = await scope.remember('number', async (): Promise<ToolStep> => {
    if (!reused) await run.meter.admit();
    const number = run.numberStep(scope.path);
    return {
      step: number,
      path: scope.path,
      tool: call.name,
      arguments: call.arguments,
      effect: tool?.effect,
      idempotencyKey: `${run.state.key}-${number}`,
      within: call.within,
      after: recentFailure(run.state, call.name),
    };
  });
  if (!tool || !(tool.approval || tool.skill || tool.taskQueue)) return execute(run, scope, step, tool);

  // Nobody is asked to approve, and no other worker is handed, arguments that do not fit.
  let admission = await admitCall(run, scope, step);
  let decision: Decision | undefined;
  if (tool.approval && !('refused' in admission)) {
    decision = await askOperator(run, scope, step, 'approval', reused?.decision);
    if (decision.name !== 'approve') {
      const reason = (decision.name === 'deny' && decision.reason) || '';
      return conclude(run, scope, step, { status: 'denied', content: run.say('denied', { reason }) });
    }
    step = { ...step, arguments: decision.arguments ?? step.arguments, approved: true };
    if (decision.arguments) admission = await admitCall(run, scope, step);
  }

  let result: ToolOutcome;
  if ('refused' in admission) result = admission.refused;
  else if (tool.skill) {
    const { instructions = '' } = admission;
    const answer = await scope.remember('skill', (inner) =>
      call.runSkill(inner, instructions, step.arguments),
    );
    result = await conclude(run, scope, step, answer);
  } else result = await execute(run, scope, step, tool);
  return withEdit(run, result, decision);
}

/** The model must know when a result is not that of its own arguments. */
function withEdit(run: Run, result: ToolOutcome, decision: Decision | undefined): ToolOutcome {
  if (decision?.name !== 'approve' || !decision.arguments) return result;
  const preface = run.say('edited', { arguments: JSON.stringify(decision.arguments) });
  return { ...result, content: `${preface}\n${result.content}` };
}

function admitCall(run: Run, scope: Scope, step: ToolStep): Promise<Admission> {
  return scope.remember('admit', () => run.gate.bookkeep('admitCall', step, `${labelOf(step)} (check)`));
}

function conclude(run: Run, scope: Scope, step: ToolStep, result: ToolOutcome): Promise<ToolOutcome> {
  const clipped = { ...result, content: clip(result.content, RESULT_LIMIT) };
  return scope.remember('conclude', () =>
    run.gate.bookkeep('concludeCall', { ...step, result: clipped }, `${labelOf(step)} (${result.status})`),
  );
}

/** Runs the tool once, and again only if an operator says so. */
function execute(run: Run, scope: Scope, step: ToolStep, tool: ToolInfo | undefined): Promise<ToolOutcome> {
  return scope.loop('', null, async (inner): Promise<Round<null, ToolOutcome>> => {
    const { result, inHistory } = await inner.remember('attempt', () => attempt(run, step, tool));
    if (result.status !== 'unknown')
      return { done: inHistory ? result : await conclude(run, inner, step, result) };
    if (run.setup.onUnknownOutcome === 'report') {
      const content = run.say('unknownOutcome', { cause: result.content.replace(/\.$/, '') });
      return { done: await conclude(run, inner, step, { ...result, content }) };
    }
    const decision = await askOperator(run, inner, step, 'unknown_outcome');
    if (decision.name !== 'resolve' || decision.happened === undefined) return { next: null };
    return { done: await conclude(run, inner, step, { status: 'ok', content: decision.happened }) };
  });
}

async function attempt(
  run: Run,
  step: ToolStep,
  tool: ToolInfo | undefined,
): Promise<{ result: ToolOutcome; inHistory?: true }> {
  await run.meter.admit();
  if (tool?.inline && run.gate.mayInline) {
    const quick = await run.gate.inline(step, labelOf(step)).catch((error: unknown) => {
      if (!(error instanceof TemporalFailure)) throw error;
    });
    if (quick) return { result: quick.result, inHistory: true };
    // It was too slow, or failed. A read is safe to repeat as a regular activity.
    await run.meter.admit();
  }
  const policy = step.effect === 'unsafe' ? ONCE : RETRIED;
  try {
    if (!tool?.taskQueue) {
      const options = { ...policy, startToCloseTimeout: (tool?.timeoutMs ?? 0) + MARGIN_MS };
      return { result: await run.gate.activity('callTool', step, labelOf(step), options), inHistory: true };
    }
    const value = await run.gate.schedule<unknown>(tool.name, step.arguments, labelOf(step), {
      taskQueue: tool.taskQueue,
      activityId: step.idempotencyKey,
      startToCloseTimeout: tool.timeoutMs,
      scheduleToStartTimeout: tool.timeoutMs,
      retry: policy.retry,
    });
    return {
      result: { status: 'ok', content: typeof value === 'string' ? value : JSON.stringify(value ?? null) },
    };
  } catch (error) {
    if (!(error instanceof ActivityFailure)) throw error;
    return { result: afterFailure(error.cause, tool) };
  }
}

function afterFailure(cause: Error | undefined, tool: ToolInfo | undefined): ToolOutcome {
  const timeout = cause instanceof TimeoutFailure ? cause.timeoutType : undefined;
  if (timeout === 'SCHEDULE_TO_START') {
    return { status: 'error', content: `No worker on the task queue ${tool?.taskQueue} took this call` };
  }
  // Our own activity turns a tool's error into a result, so its failure means that it was cut short.
  if (tool?.taskQueue && !timeout) return { status: 'error', content: messageOf(cause) };
  const content =
    timeout === 'START_TO_CLOSE' ? 'it passed its time limit' : 'its worker stopped while it ran';
  return tool && tool.effect !== 'read'
    ? { status: 'unknown', content }
    : { status: 'error', content: `The call failed: ${content}` };
}

/** The question and its answer are part of the state, so the wait can span rollovers. */
function askOperator(
  run: Run,
  scope: Scope,
  step: ToolStep,
  kind: Pending['kind'],
  recorded?: Decision,
): Promise<Decision> {
  return scope.remember(kind, async () => {
    if (recorded) return recorded;
    const { pending, decisions } = run.state;
    if (!decisions[step.step] && !pending.some((one) => one.step === step.step)) {
      pending.push({ step: step.step, kind, tool: step.tool, arguments: step.arguments });
    }
    await run.gate.until(() => step.step in decisions);
    const decision = decisions[step.step]!;
    delete decisions[step.step];
    return decision;
  });
}

function labelOf({ path, arguments: args }: ToolStep): string {
  const subject = Object.values(args).find((value) => typeof value === 'string' || typeof value === 'number');
  return subject === undefined ? path : `${path} ${String(subject).slice(0, 200).replaceAll(' / ', '/')}`;
}
