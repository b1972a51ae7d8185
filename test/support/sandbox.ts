import { spawnSync } from 'node:child_process';

// Asked of bubblewrap itself, so that a fault in perdure's sandbox fails its tests and does not skip them.
const { status, stderr, error } = spawnSync(
  'bwrap',
  '--unshare-user --unshare-pid --unshare-net --ro-bind / / --proc /proc true'.split(' '),
  { encoding: 'utf8' },
);

export const SANDBOX_WORKS = status === 0;
if (!SANDBOX_WORKS)
  process.stderr.write(
    `Skipping tests of the sandbox: ${error?.message ?? stderr.trim()}. See docs/sandbox.md.\n`,
  );
