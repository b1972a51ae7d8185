import { defineConfig } from 'vitest/config';
import { serverTests } from './test/support/groups.js';

export default defineConfig({
  test: {
    testTimeout: 90_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    projects: [
      {
        extends: true,
        test: {
          name: 'server',
          include: serverTests,
          globalSetup: ['test/support/build.ts', 'test/support/temporal.ts'],
        },
      },
      {
        extends: true,
        test: {
          name: 'unit',
          include: ['test/**/*.test.ts'],
          exclude: [...serverTests, 'test/slow/**', '**/node_modules/**'],
        },
      },
    ],
  },
});
