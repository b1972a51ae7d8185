// Installs and builds what is missing or stale, so that `npm start` and `npm test` work on a fresh clone.
import { spawnSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function npm(...args) {
  // Standard output is kept for the answer.
  const { status } = spawnSync('npm', args, { stdio: ['ignore', 2, 2], shell: process.platform === 'win32' });
  if (status !== 0) process.exit(status ?? 1);
}

if (!changedAt('node_modules/.package-lock.json')) npm('ci', '--include=dev', '--no-audit', '--no-fund');

// A folder counts too, since it changes when a file in it is deleted.
const sources = ['src', 'workflows', 'activities'].flatMap((folder) => [
  folder,
  ...readdirSync(folder, { recursive: true }).map((file) => join(folder, file)),
]);
const inputs = [...sources, 'tsconfig.json', 'node_modules/.package-lock.json'];
const isStale = Math.max(...inputs.map(changedAt)) > changedAt('dist/workflow-bundle.js');
if (isStale && !process.argv.includes('--no-build')) npm('run', '--silent', 'build');
