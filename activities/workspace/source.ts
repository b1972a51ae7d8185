/** Where a run's first files come from. */
import { existsSync, lstatSync, readFileSync, realpathSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';
import { execa } from 'execa';
import type { AgentConfig } from '../../src/core/agent-file.js';
import { UsageError } from '../../src/core/errors.js';
import { isS3 } from '../../src/core/store.js';
import { oneLine } from '../../src/core/text.js';
import type { WorkspaceConfig } from '../../src/core/workspace.js';
import { homeDir, storeLocation } from '../../src/host/paths.js';
import { childEnv } from '../../src/host/process.js';
import { Scanner, type Skip, skipping } from '../../src/host/snapshot/scan.js';
import { toBytePath, toText } from '../../src/host/snapshot/tree.js';
import { isWithin } from '../context/places.js';

/** What git needs to reach a private repository, beside the usual variables. */
const GIT_ACCESS = /^(SSH_AUTH_SOCK|GIT_(SSH|SSL|ASKPASS|CONFIG).*|(HTTPS?|NO|ALL)_PROXY)$/i;

/** Refuses a folder that is missing, or whose copy would hold the user's home or perdure's own data. */
export async function checkSource(agent: AgentConfig): Promise<void> {
  const { from, exclude } = agent.durable ?? {};
  if (typeof from !== 'string') return;
  if (!(await stat(from).catch(() => undefined))?.isDirectory())
    throw new UsageError(`workspace.from: ${from} is not a folder; correct it, or remove it to start empty`);
  const top = real(from);
  if (isWithin(top, real(agent.env.HOME ?? homedir())))
    throw new UsageError(`workspace.from: ${from} holds your whole home folder; name a project's folder`);
  const skip = skipping(exclude!);
  const own = { PERDURE_HOME: homeDir(agent.env), 'the store': storeLocation(agent) };
  for (const [what, place] of Object.entries(own)) {
    if (isS3(place) || !isWithin(top, real(place))) continue;
    const names = toBytePath(relative(top, real(place))).split(sep);
    if (names.some((name, depth) => skip(name, names.slice(0, depth + 1).join('/')))) continue;
    throw new UsageError(
      `workspace.from: ${from} holds ${what}, ${place}; move that elsewhere, or add it to workspace.exclude`,
    );
  }
}

/** Reads the user's folder, without the worker's keys and without git's pointers to places outside it. */
export function sourceScanner({ dir, durable }: AgentConfig, from: string): Scanner {
  const excluded = skipping(durable!.exclude);
  const top = real(from);
  const keys = [dir, process.cwd()].map((folder) => join(real(folder), '.env'));
  const skip: Skip = (name, bytePath) => {
    if (name === '.env') return keys.includes(join(top, toText(bytePath))) || excluded(name, bytePath);
    if (name === '.git') return leadsOutside(from, join(from, toText(bytePath)));
    return (name === 'worktrees' && /(^|\/)\.git\/worktrees$/.test(bytePath)) || excluded(name, bytePath);
  };
  return new Scanner(from, skip);
}

function real(path: string): string {
  return existsSync(path) ? realpathSync(path) : path;
}

/** In a linked worktree `.git` is a file that names the user's own repository, where the run's commits would go. */
function leadsOutside(from: string, git: string): boolean {
  const stats = lstatSync(git, { throwIfNoEntry: false });
  if (!stats?.isFile()) return !stats?.isDirectory();
  const target = readFileSync(git, 'utf8').replace('gitdir:', '').trim();
  return isAbsolute(target) || !isWithin(from, resolve(dirname(git), target));
}

/** Clones into an empty folder. A password in the address is kept out of the clone and of errors. */
export async function clone(
  { git: url, ref }: Exclude<WorkspaceConfig['from'], string | undefined>,
  folder: string,
  { env }: AgentConfig,
  signal: AbortSignal,
): Promise<void> {
  const shown = url.replace(/(?<=^https?:\/\/)[^/]*@/, '');
  const passed = childEnv(
    env,
    Object.keys(env).filter((name) => GIT_ACCESS.test(name)),
  );
  const git = async (...args: string[]): Promise<void> => {
    const { failed, stderr } = await execa('git', args, {
      cwd: folder,
      env: { ...passed, GIT_TERMINAL_PROMPT: '0' },
      extendEnv: false,
      stdin: 'ignore',
      reject: false,
      cancelSignal: signal,
    });
    const said = oneLine((stderr || 'git is not installed').replaceAll(url, shown), 600);
    if (failed)
      throw new Error(
        `workspace.from: ${shown} cannot be cloned (${said}); correct it, or the worker's access to it`,
      );
  };
  await git('clone', '--quiet', '--no-local', '--', url, '.');
  await git('remote', 'set-url', '--', 'origin', shown);
  if (ref) await git('checkout', '--quiet', ref, '--');
  if (shown !== url) await git('reflog', 'expire', '--expire=now', '--all');
}
