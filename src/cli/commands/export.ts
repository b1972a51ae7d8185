import { join } from 'node:path';
import { open } from '../connection.js';
import { emit, EXIT, type JsonFlag, tell } from '../output.js';

export async function exportRun(
  id: string,
  { json, ...options }: JsonFlag & { out: string; redact?: boolean },
): Promise<number> {
  const perdure = await open();
  // Aborting lets the export take away what it has written so far.
  const leaving = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => leaving.abort());
  try {
    const exported = await perdure.export(id, { ...options, signal: leaving.signal });
    const { status, steps, out, warnings } = exported;
    warnings.forEach((warning) => tell(`Warning: ${warning}`));
    tell(`Exported ${id} (${status}, ${steps} step${steps === 1 ? '' : 's'}): ${join(out, 'report.html')}`);
    emit({ json }, exported, () => out);
    return EXIT.ok;
  } catch (error) {
    if (!leaving.signal.aborted) throw error;
    tell('Interrupted. Nothing was written.');
    return EXIT.interrupted;
  }
}
