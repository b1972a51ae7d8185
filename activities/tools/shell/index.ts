import { stat } from 'node:fs/promises';
import { delimiter, isAbsolute } from 'node:path';
import { z } from 'zod';
import type { Env, ShellConfig } from '../../../src/core/agent-file.js';
import { formatDuration, milliseconds } from '../../../src/core/duration.js';
import { clip } from '../../../src/core/text.js';
import { defineTool, RESULT_LIMIT, type ToolDefinition } from '../../../src/core/tools.js';
import type { CallContext } from '../environment.js';
import { inside } from '../files/paths.js';
import { childEnv, type ProcessResult } from '../../../src/host/process.js';
import { oneMeansNo, refusal } from './command-line.js';

const DEFAULT_SECONDS = 30;
const DEFAULT_MAX_SECONDS = 120;
/** The tool's time limit is this much longer than the command's, so a slow command still returns its output. */
const MARGIN_SECONDS = 10;
const LEFT_OUT = / left out\]\n/;

const input = z.object({
  command: z
    .string()
    .trim()
    .min(1)
    .refine((text) => Buffer.byteLength(text) <= 100_000, 'over 100 KB; put it in a script'),
  cwd: z.string().optional(),
  timeout: z.number().positive().optional().describe('Seconds'),
});

export function shellTools(config: ShellConfig, agent: { env: Env }): ToolDefinition[] {
  const { allow } = config;
  const maxMs = milliseconds(config.maxTimeout ?? DEFAULT_MAX_SECONDS);
  const env = childEnv(agent.env, config.env);
  // With "." on the PATH, a file in the workspace could pose as an allowed program.
  if (allow) env.PATH = env.PATH?.split(delimiter).filter(isAbsolute).join(delimiter) || '/usr/bin:/bin';
  return [
    defineTool({
      name: 'run_command',
      description: allow
        ? `Run one command, without pipes or redirection. Allowed: ${allow.join(', ')}.`
        : 'Run a shell command in the workspace.',
      effect: 'unsafe',
      timeout: maxMs / 1000 + MARGIN_SECONDS,
      input,
      async run({ command, cwd = '.', timeout = DEFAULT_SECONDS }, { signal, environment }: CallContext) {
        if (command.includes('\0')) throw new Error('a command cannot hold a NUL character');
        const folder = await inside(environment.folder, cwd, async (place) => {
          if ((await stat(place.real)).isDirectory()) return place;
          throw new Error(`cwd must be a folder, and ${cwd} is not`);
        });
        const refused = allow && refusal(command, allow, folder.real === folder.root);
        if (refused) throw new Error(refused);
        const timeoutMs = Math.min(milliseconds(timeout), maxMs);
        const result = await environment.run(command, { cwd: folder.real, env, timeoutMs, signal });
        const report = reportOf(result, timeoutMs, maxMs);
        const answeredNo = result.returncode === 1 && result.stderr === '' && oneMeansNo(command);
        if (result.returncode === 0 || answeredNo) return report;
        throw new Error(JSON.stringify(report));
      },
    }),
  ];
}

function reportOf(result: ProcessResult, timeoutMs: number, maxMs: number): object {
  const [stdout, stderr] = [fit(result.stdout), fit(result.stderr)];
  const longer = timeoutMs < maxMs ? `timeout can be up to ${maxMs / 1000}` : 'split the work';
  const note = [
    result.timedOut && `Timed out after ${formatDuration(timeoutMs)}; ${longer}.`,
    result.returncode === null && !result.timedOut && 'The command was stopped.',
    LEFT_OUT.test(stdout + stderr) && 'To see what was left out, ask for less output or save it in a file.',
  ]
    .filter(Boolean)
    .join(' ');
  return { stdout, stderr, returncode: result.returncode, ...(note && { note }) };
}

/** Clips a stream to half a result, measured as JSON, whose escapes can make it six times as long. */
function fit(stream: string): string {
  let text = stream;
  for (let limit = stream.length; JSON.stringify(text).length > RESULT_LIMIT / 2 - 500;) {
    limit = Math.floor(limit * 0.8);
    text = clip(stream, limit);
  }
  return text;
}
