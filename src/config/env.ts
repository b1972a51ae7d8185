import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseEnv } from 'node:util';
import { fileFault } from '../host/text-file.js';
import type { Env } from '../core/agent-file.js';
import { decodeFile } from '../host/encoding.js';
import { UsageError } from '../core/errors.js';

// Node 20's parser takes a line of spaces or an indented comment as part of the next name,
// so it is given the assignments alone.
const ASSIGNMENT = /^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*("[^"]*"|'[^']*'|`[^`]*`|.*)/gm;

/** `base` over the `.env` files of these folders, the earlier over the later. A blank value is unset. */
export function loadEnv(dirs: string[], base: Env = process.env): Env {
  const layers = [base, ...[...new Set(dirs)].map((dir) => readEnvFile(join(dir, '.env')))];
  return Object.fromEntries(
    layers.reverse().flatMap((layer) => Object.entries(layer).filter(([, value]) => value?.trim())),
  );
}

function readEnvFile(path: string): Env {
  try {
    const assignments = [...decodeFile(readFileSync(path)).matchAll(ASSIGNMENT)];
    return Object.fromEntries(
      assignments.flatMap(([, name, value = '']) => Object.entries(parseEnv(`${name}=${value.trimEnd()}\n`))),
    );
  } catch (error) {
    // A folder named .env is usually a Python virtual environment.
    if (['ENOENT', 'ENOTDIR', 'EISDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) return {};
    throw new UsageError(`${path}: ${fileFault(error)}`);
  }
}
