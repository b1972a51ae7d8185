import { z } from 'zod';
import type { CheckConfig, Env } from '../../src/core/agent-file.js';
import { crashed, findingSchema, type Failure, type Finding } from '../../src/core/checks.js';
import { formatDuration, milliseconds } from '../../src/core/duration.js';
import { explain, UsageError } from '../../src/core/errors.js';
import { asText, isRecord, type Json } from '../../src/core/json.js';
import { clip, oneLine } from '../../src/core/text.js';
import { importDefault } from '../tools/modules.js';
import { childEnv, runProcess } from '../../src/host/process.js';
import { describeThrown } from '../tools/result-text.js';
import { withTimeLimit } from '../tools/time-limit.js';

const DEFAULT_CHECK_TIMEOUT_MS = 600_000;
const MAX_FAILURES = 20;
/** For one command's output, or shared among a module's findings. */
const DETAIL_LIMIT = 8000;
const NAME_LIMIT = 200;
/** The shell's exit codes for a command that it could not start. */
const NOT_STARTED = new Map([
  [126, 'the command is not executable'],
  [127, 'the command was not found'],
]);
/** The shell reports SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGKILL, SIGSEGV and SIGTERM as 128 plus the signal. */
const KILLED = new Set([132, 134, 135, 136, 137, 139, 143]);
const SHAPE = '{ failures: [{ rule, subject?, detail }] }';

interface Subject {
  task: string;
  draft: Json;
}
interface CheckContext {
  workspace: string;
  env: Env;
  signal: AbortSignal;
}
type CheckFunction = (subject: Subject, context: { signal: AbortSignal }) => unknown;

/**
 * Runs a command or module check. One that cannot give a verdict fails the draft, whatever its severity.
 * Throws only the reason of an aborted `context.signal`.
 */
export async function runCodeCheck(
  check: CheckConfig,
  subject: Subject,
  context: CheckContext,
): Promise<Failure[]> {
  const timeoutMs = check.timeout === undefined ? DEFAULT_CHECK_TIMEOUT_MS : milliseconds(check.timeout);
  try {
    const findings = check.module
      ? await moduleFindings(check.module, subject, timeoutMs, context.signal)
      : await commandFindings(check, subject.draft, timeoutMs, context);
    return findings.map((finding) => ({ ...finding, severity: check.severity ?? 'fail' }));
  } catch (error) {
    context.signal.throwIfAborted();
    const detail = clip(`The check gave no verdict: ${describeThrown(error)}`, DETAIL_LIMIT);
    return [crashed(check.id, detail)];
  }
}

export async function loadCheckModule(path: string): Promise<CheckFunction> {
  const exported = await importDefault(path, 'Check module');
  if (typeof exported === 'function') return exported as CheckFunction;
  throw new UsageError(
    `Check module ${path} must export a function: export default ({ task, draft }) => (${SHAPE})`,
  );
}

async function commandFindings(
  { id, command }: CheckConfig,
  draft: Json,
  timeoutMs: number,
  { workspace, env, signal }: CheckContext,
): Promise<Finding[]> {
  if (!command) throw new Error('it has no command or module');
  const input = asText(draft);
  const { stdout, stderr, returncode, timedOut } = await runProcess(command, {
    cwd: workspace,
    env: childEnv(env),
    timeoutMs,
    signal,
    input,
  });
  if (returncode === 0) return [];
  const output = [stdout.trimEnd(), stderr.trimEnd()].filter(Boolean).join('\n');
  const crash = timedOut ? `timed out after ${formatDuration(timeoutMs)}` : crashOf(returncode);
  if (crash) throw new Error(`${crash}\n${output}`.trimEnd());
  return [{ rule: id, detail: clip(output, DETAIL_LIMIT) || `Exit code ${returncode}, with no output` }];
}

function crashOf(returncode: number | null): string | undefined {
  return returncode === null || KILLED.has(returncode)
    ? 'the command was killed'
    : NOT_STARTED.get(returncode);
}

async function moduleFindings(
  path: string,
  subject: Subject,
  timeoutMs: number,
  cancel: AbortSignal,
): Promise<Finding[]> {
  const result = await withTimeLimit(timeoutMs, cancel, async (signal) => {
    const check = await loadCheckModule(path);
    // A copy, so that one check cannot change the draft that the next one sees.
    return check(structuredClone(subject), { signal });
  });
  if (!isRecord(result) || !Array.isArray(result.failures)) throw new Error(`${path} must return ${SHAPE}`);
  const parsed = z.array(findingSchema).safeParse(result.failures.slice(0, MAX_FAILURES));
  if (!parsed.success) {
    throw new Error(`${path} must return ${SHAPE}: failures.${oneLine(explain(parsed.error), 300)}`);
  }
  const leftOut = result.failures.length - parsed.data.length;
  const share = Math.floor(DETAIL_LIMIT / parsed.data.length);
  return parsed.data.map(({ rule, subject: about, detail }, i) => ({
    rule: clip(rule, NAME_LIMIT),
    ...(about !== undefined && { subject: clip(about, NAME_LIMIT) }),
    detail:
      clip(detail, share) +
      (leftOut > 0 && i === MAX_FAILURES - 1 ? `\n[${leftOut} more failures left out]` : ''),
  }));
}
