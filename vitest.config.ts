import { defineConfig } from 'vitest/config';
import { isolatedTests, serverTests } from './test/support/groups.js';

const globalSetup = ['test/support/build.ts', 'test/support/temporal.ts'];
const sharingAProcess = { isolate: false, setupFiles: 'test/support/fresh-modules.ts' };

export default defineConfig({
  test: {
    testTimeout: 90_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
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
