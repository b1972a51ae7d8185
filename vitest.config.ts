import { defineConfig } from 'vitest/config';
import { NO_AWS_ACCOUNT } from './test/support/env.js';
import { isolatedTests, serverTests } from './test/support/groups.js';

const globalSetup = ['test/support/build.ts', 'test/support/temporal.ts'];
const sharingAProcess = { isolate: false, setupFiles: 'test/support/fresh-modules.ts' };

export default defineConfig({
  test: {
    testTimeout: 90_000,
    hookTimeout: 120_000,
    // One more than CI has cores, to use the time in which a test waits.
    maxWorkers: 3,
    // Starting a thread for workflows is nine tenths of starting a worker. This runs them in the test's own thread.
    // The commands that tests start do not inherit it, and so cover the threads.
    env: { TEMPORAL_DEBUG: '1', ...NO_AWS_ACCOUNT },
    provide: { shortCommands: true },
    projects: [
      { name: 'isolated', include: isolatedTests, globalSetup },
      { name: 'server', include: serverTests, globalSetup, ...sharingAProcess },
      {
        name: 'unit',
        include: ['test/**/*.test.ts'],
        exclude: [...isolatedTests, ...serverTests, 'test/slow/**', '**/node_modules/**'],
        ...sharingAProcess,
      },
    ].map((test) => ({ extends: true, test })),
  },
});
