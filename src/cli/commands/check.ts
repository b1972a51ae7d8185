import { loadAgent } from '../../config/load-agent.js';
import { oneLine } from '../../core/text.js';
import { type Diagnosis, diagnose } from '../../worker/diagnose.js';
import { emit, EXIT, type JsonFlag, table } from '../output.js';

export async function check(flags: JsonFlag & { agent?: string }): Promise<number> {
  const found = await diagnose(await loadAgent(flags.agent));
  emit(flags, found, () => format(found));
  return found.errors.length > 0 ? EXIT.usage : EXIT.ok;
}

function format({
  agent,
  strategy,
  models,
  tools,
  skills,
  systemPrompt,
  warnings,
  errors,
}: Diagnosis): string {
  const section = (title: string, body: string): string[] =>
    body ? [`${title}\n${body.replace(/^/gm, '  ')}`] : [];
  return [
    `Agent ${agent}, strategy ${strategy}`,
    ...section(
      'Models',
      table(Object.entries(models).map(([role, { provider, name }]) => [role, provider, name])),
    ),
    ...section(
      'Tools',
      table(tools.map(({ name, effect, approval }) => [name, effect, approval ? 'needs approval' : ''])),
    ),
    ...section('Skills', table(skills.map(({ name, description }) => [name, oneLine(description, 80)]))),
    ...section('System prompt', systemPrompt),
    ...section('Warnings', warnings.join('\n')),
    ...section('Errors', errors.join('\n')),
    ...(errors.length === 0 ? ['No fault found.'] : []),
  ].join('\n\n');
}
