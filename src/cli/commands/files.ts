import { ApplyConflict } from '../../client/workspace/conflict.js';
import { changesOf, openFiles } from '../../client/workspace/index.js';
import { loadAgent } from '../../config/load-agent.js';
import { describeChange } from '../../core/describe-changes.js';
import { type FileChange, formatSize } from '../../core/workspace.js';
import { open } from '../connection.js';
import { emit, EXIT, type JsonFlag, print, printJson, tell } from '../output.js';

export async function diff(id: string, flags: JsonFlag & { step?: number; stat?: boolean }): Promise<void> {
  const perdure = await open();
  const { step } = flags;
  if (flags.stat) {
    const changes = await changesOf(await openFiles(perdure, id, step));
    return emit(flags, changes, () => listed(changes));
  }
  const patch = await perdure.diff(id, { step });
  if (flags.json) printJson({ patch });
  else if (!patch) tell('No changes.');
  // A file's bytes must reach `git apply` as they are, and must not drive a terminal.
  else if (process.stdout.isTTY) print(patch.trimEnd());
  else process.stdout.write(patch);
}

export async function files(
  id: string,
  { json, ...options }: JsonFlag & { out: string; step?: number },
): Promise<void> {
  const written = await (await open()).files(id, options);
  emit({ json }, written, () => written.out);
}

export async function apply(id: string, { json, to }: JsonFlag & { to?: string }): Promise<number> {
  try {
    const applied = await (await open()).apply(id, { to });
    emit({ json }, applied, () => listed(applied.changes));
    if (applied.changes.length > 0) tell(`Applied to ${applied.to}.`);
    return EXIT.ok;
  } catch (error) {
    if (!(error instanceof ApplyConflict)) throw error;
    tell(error.message);
    if (json) printJson({ error: error.message, conflicts: error.paths });
    return EXIT.failed;
  }
}

export async function gc(flags: JsonFlag & { agent?: string; grace?: string }): Promise<void> {
  const agent = await loadAgent(flags.agent);
  const grace = /^\d+$/.test(flags.grace ?? '') ? Number(flags.grace) : flags.grace;
  const report = await (await open(agent.env)).gc({ agent, grace });
  const amount = ({ objects, bytes }: typeof report.freed): string =>
    `${formatSize(bytes)} in ${objects} object(s)`;
  emit(
    flags,
    report,
    () =>
      `Freed ${amount(report.freed)} and ${report.folders} working folder(s). ${report.store} keeps ${amount(report.kept)}.`,
  );
}

function listed(changes: FileChange[]): string {
  return changes.map(describeChange).join('\n') || 'No changes.';
}
