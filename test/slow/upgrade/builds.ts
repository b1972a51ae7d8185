// The two builds: today's, and release 1, which is built from the git history with its own lock file.
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { execa } from 'execa';
import { PACKAGE_ROOT } from '../../../src/config/package.js';
import { cacheDir } from '../../../src/host/paths.js';

const COMMIT = '287814d36ab2b51d44bb4c0aecfb2449dbed6cce';

async function build(root) {
  const git = execa({ cwd: PACKAGE_ROOT });
  await git`git cat-file -e ${COMMIT}`.catch((cause) => {
    throw new Error(
      `Release 1 is the commit ${COMMIT}, which this copy lacks. In a shallow clone, run: git fetch --unshallow`,
      { cause },
    );
  });
  // The folder gets its name last, so that an interrupted build is never taken for a whole one.
  const scratch = mkdtempSync(`${root}.partial-`);
  try {
    await git`git archive ${COMMIT}`.pipe`tar -x -C ${scratch}`;
    await execa({ cwd: scratch })`npm ci --include=dev --ignore-scripts --no-audit --no-fund`;
    await execa({ cwd: scratch })`npm run build`;
    if (!existsSync(root)) renameSync(scratch, root);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

const buildAt = (root) => ({
  root,
  /** A built module. Node loads it as it is, where `import` would pass it through Vitest. */
  load: (path) => createRequire(import.meta.url)(join(root, 'dist', path)),
  cli: (args, env, options = {}) =>
    execa(process.execPath, [join(root, 'dist/src/cli/main.js'), ...args], {
      cwd: env.PERDURE_HOME,
      env,
      extendEnv: false,
      ...options,
    }),
});

const cache = cacheDir(process.env);
export const release1 = buildAt(join(cache, `release-${COMMIT.slice(0, 7)}`));
export const today = buildAt(PACKAGE_ROOT);

mkdirSync(cache, { recursive: true });
if (!existsSync(release1.root)) await build(release1.root);
