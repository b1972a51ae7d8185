import type { Command } from 'commander';
import { define } from '../define.js';

export function declareExport(program: Command): void {
  define(
    program,
    'export <id>',
    "write a run's record and its report.html to a folder",
    ['export nightly --out runs/nightly', 'export nightly --out shared --redact'],
    async () => (await import('../commands/export.js')).exportRun,
  )
    .requiredOption('--out <dir>', 'a new or empty folder, or an earlier export of this run')
    .option('--redact', 'replace every text with its length and SHA-256');
}
