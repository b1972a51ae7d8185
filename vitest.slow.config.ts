import { defineConfig } from 'vitest/config';
import { NO_AWS_ACCOUNT } from './test/support/env.js';

export default defineConfig({
  test: {
    include: ['test/slow/**/*.test.ts'],
    env: NO_AWS_ACCOUNT,
    globalSetup: ['test/support/build.ts', 'test/support/temporal.ts'],
    testTimeout: 1_800_000,
    hookTimeout: 1_800_000,
    fileParallelism: false,
  },
});
