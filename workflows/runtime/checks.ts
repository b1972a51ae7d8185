import { ActivityFailure } from '@temporalio/workflow';
import { z } from 'zod';
import { crashed, type Failure, type Verdict, verdictOf } from '../../src/core/checks.js';
import { messageOf } from '../../src/core/errors.js';
import { asText, type Json } from '../../src/core/json.js';
import { checkResultOf, type CheckStep, type Setup } from '../../src/core/steps.js';
import { digest } from '../../src/core/text.js';
import { type Agent, ifUsable } from '../agent.js';
import type { Scope } from './journal.js';
import type { Run } from './run.js';
import { noteCommand } from './tools/seen-files.js';
import { inWorkspace } from './workspace.js';

const KEPT_VERDICTS = 10;
const KEPT_PASSES = 1000;

/** Code checks first, one at a time since they share a workspace; then the rules, in one model call. */
export async function checkDraft(run: Run, scope: Scope, agent: Agent, draft: Json): Promise<Verdict> {
  const { checks } = run.setup;
  const failures: Failure[] = [];
  for (const { id } of checks.filter((check) => !check.rule)) {
    failures.push(
      ...(await scope.run(id, ({ path }) => runCheck(run, path, { check: id, task: agent.task, draft }))),
    );
  }
  const rules: Setup['checks'] =
    checks.length > 0
      ? checks.filter((check) => check.rule)
      : [{ id: 'task', severity: 'fail', rule: run.say('defaultRule') }];
  if (rules.length > 0) failures.push(...(await judgeRules(agent, rules, draft)));
  const verdict = verdictOf(failures);
  await agent.note('verdict', { draft, ...verdict });
  if (run.setup.enforceChecks) keepVerdict(run, draft, verdict);
  return verdict;
}

/** Whether this draft has passed, with no tool call since that could have changed the outcome. */
export function hasPassed({ state }: Run, draft: Json): boolean {
  const { checked, usage } = state;
  return checked?.toolCalls === usage.toolCalls && checked.passed.includes(digest(asText(draft)));
}

function keepVerdict({ state }: Run, draft: Json, verdict: Verdict): void {
  const { toolCalls } = state.usage;
  const { verdicts = [], rejections = 0 } = state.checked ?? {};
  const passed = state.checked?.toolCalls === toolCalls ? state.checked.passed : [];
  state.checked = {
    verdicts: [...verdicts, verdict].slice(-KEPT_VERDICTS),
    passed: verdict.pass ? [...passed, digest(asText(draft))].slice(-KEPT_PASSES) : passed,
    toolCalls,
    rejections,
  };
}

export async function runCheck(
  run: Run,
  path: string,
  check: Omit<CheckStep, 'step' | 'path'>,
): Promise<Failure[]> {
  if (check.check) noteCommand(run.state);
  const recorded = run.replay.take<Failure[]>(path);
  if (recorded) return recorded;
  await run.meter.admit();
  try {
    const step = { step: run.numberStep(path), path, ...check };
    if (!run.state.workspace || !check.check)
      return checkResultOf(await run.host.activity('runCheck', step, path)).failures;
    const checked = await inWorkspace(run, step, 'write', async (workspace) =>
      checkResultOf(await run.host.activity('runCheck', { ...step, workspace }, path)),
    );
    return checked.failures;
  } catch (error) {
    if (!(error instanceof ActivityFailure)) throw error;
    return [crashed(check.check ?? 'output', run.say('unfinishedCheck', { cause: messageOf(error.cause) }))];
  } finally {
    run.endStep(path);
  }
}

async function judgeRules(agent: Agent, rules: Setup['checks'], draft: Json): Promise<Failure[]> {
  const breach = z.object({
    rule: z.enum(rules.map(({ id }) => id)),
    subject: z.string(),
    detail: z.string(),
  });
  const request = agent.say('checkRules', {
    rules: rules.map(({ id, rule }) => `${id}: ${rule}`).join('\n'),
    draft: asText(draft),
  });
  const judged = await ifUsable(
    agent.extract('rules', agent.prompt({ request }), z.object({ failures: z.array(breach) }), {
      role: 'critic',
    }),
  );
  if (!judged) return rules.map(({ id }) => crashed(id, agent.say('unreadableCritic')));
  return judged.failures.map((found) => ({
    ...found,
    severity: rules.find(({ id }) => id === found.rule)!.severity,
  }));
}
