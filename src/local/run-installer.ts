import { basename } from 'node:path';
import { oneLine } from '../core/text.js';
import type { LocalOptions } from './progress.js';

/** Runs a package manager or an archiver with its output hidden. If it fails, the error is one line. */
export async function runInstaller(
  command: string,
  args: string[],
  cwd: string,
  { env }: LocalOptions,
): Promise<void> {
  const { execa } = await import('execa');
  const result = await execa(command, args, { cwd, env, stdin: 'ignore', reject: false });
  if (!result.failed) return;
  // The output may quote a registry URL with a password in it, so that part is removed.
  const said = (result.stderr || result.shortMessage || '').replace(/\/\/[^/\s]*@/g, '//');
  throw new Error(`${basename(command)} failed: ${oneLine(said, 300)}`);
}
