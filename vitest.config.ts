import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // These need a model, a browser, Python or minutes; each has its own script.
    exclude: ['test/slow/**', '**/node_modules/**'],
    globalSetup: 'test/support/temporal.ts',
    testTimeout: 90_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
  },
});
