import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseEnv } from 'node:util';
import { fileFault } from '../../activities/context/text-file.js';
import type { Env } from '../core/agent-file.js';
import { decodeFile } from '../core/decode.js';
import { UsageError } from '../core/errors.js';

/** `base` over the `.env` files of these folders, the earlier over the later. A blank value is unset. */
export function loadEnv(dirs: string[], base: Env = process.env): Env {
  const layers = [base, ...[...new Set(dirs)].map((dir) => readEnvFile(join(dir, '.env')))];
  return Object.fromEntries(
    layers.reverse().flatMap((layer) => Object.entries(layer).filter(([, value]) => value?.trim())),
  );
}

function readEnvFile(path: string): Env {
  try {
    return parseEnv(decodeFile(readFileSync(path))) as Env;
  } catch (error) {
    // A folder named .env is usually a Python virtual environment.
    if (['ENOENT', 'ENOTDIR', 'EISDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) return {};
    throw new UsageError(`${path}: ${fileFault(error)}`);
  }
}
