// What it costs to read a long run: peak memory and time of inspect and export, and the record's size.
//   PERDURE_HOME=… node bench/long-record.js RUN_ID
import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const MAIN = fileURLToPath(new URL('../dist/src/cli/main.js', import.meta.url));
// The command reports its own peak as it exits, on a descriptor apart from its output.
const PEAK = `data:text/javascript,import { writeSync } from 'node:fs';
process.on('exit', () => writeSync(3, String(process.resourceUsage().maxRSS * 1024)));`;

const [id] = process.argv.slice(2);
if (!id) {
  console.error('Usage: node bench/long-record.js RUN_ID');
  process.exit(2);
}
const megabytes = (bytes) => Number((bytes / 1e6).toFixed(1));

function measure(...args) {
  const began = performance.now();
  const { status, output } = spawnSync(process.execPath, ['--import', PEAK, MAIN, ...args], {
    stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
    maxBuffer: Infinity,
  });
  if (status !== 0) throw new Error(`perdure ${args.join(' ')} failed: ${String(output[2])}`);
  const seconds = Number(((performance.now() - began) / 1000).toFixed(1));
  return { seconds, peakMb: megabytes(Number(String(output[3]))) };
}

const scratch = mkdtempSync(join(tmpdir(), 'perdure-record-'));
try {
  const out = join(scratch, 'plain');
  // Starts the server if need be, so that no measurement includes that.
  measure('list', '--limit', '1');
  const commands = {
    inspect: measure('inspect', id),
    'inspect --json': measure('inspect', id, '--json'),
    export: measure('export', id, '--out', out),
    'export --redact': measure('export', id, '--out', join(scratch, 'redacted'), '--redact'),
  };
  const files = readdirSync(out, { recursive: true })
    .map((name) => statSync(join(out, name)))
    .filter((entry) => entry.isFile());
  const record = {
    steps: JSON.parse(readFileSync(join(out, 'meta.json'), 'utf8')).steps,
    files: files.length,
    totalMb: megabytes(files.reduce((sum, { size }) => sum + size, 0)),
    reportMb: megabytes(statSync(join(out, 'report.html')).size),
  };
  console.log(JSON.stringify({ commands, record }, undefined, 2));
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
