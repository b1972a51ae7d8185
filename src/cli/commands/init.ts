import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { UsageError } from '../../core/errors.js';
import { oneLine } from '../../core/text.js';
import { fileFault } from '../../host/text-file.js';
import { TEMPLATES, TEST_COMMANDS } from '../agent-templates.js';
import { emit, type JsonFlag, quoted, tell } from '../output.js';

export async function init(kind: string = 'coder', dir: string = '.', flags: JsonFlag): Promise<void> {
  const template = Object.hasOwn(TEMPLATES, kind) ? TEMPLATES[kind] : undefined;
  if (!template) {
    const kinds = Object.keys(TEMPLATES).join(', ');
    throw new UsageError(
      `Unknown kind of agent "${oneLine(kind, 40)}"; give one of ${kinds}, and then the folder`,
    );
  }
  const file = join(dir, 'agent.yaml');
  const testCommand = Object.entries(TEST_COMMANDS).find(([marker]) => existsSync(join(dir, marker)))?.[1];
  if (existsSync(file)) throw new UsageError(`${file} exists; move it away, or give another folder`);
  try {
    await mkdir(join(dir, template.folder ?? ''), { recursive: true });
    await writeFile(file, template.text({ testCommand, hasAgentsMd: existsSync(join(dir, 'AGENTS.md')) }), {
      flag: 'wx',
    });
  } catch (error) {
    throw new UsageError(`Cannot write ${file}: ${fileFault(error)}`);
  }
  const agent = `-a ${quoted(file)}`;
  tell(`Read it over, and then:\n  perdure check ${agent}\n  perdure run ${agent} ${quoted(template.task)}`);
  emit(flags, { file, kind }, () => file);
}
