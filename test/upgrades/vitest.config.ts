import { defineConfig } from 'vitest/config';
import { NO_AWS_ACCOUNT } from '../support/env.js';

// `npm run record:fixtures`. With `-- --update` it replaces this version's set.
export default defineConfig({
  test: {
    include: ['test/upgrades/record.ts'],
    env: NO_AWS_ACCOUNT,
    globalSetup: ['test/support/build.ts', 'test/support/temporal.ts'],
    provide: { overwrite: process.argv.includes('--update') },
    testTimeout: 600_000,
  },
});
