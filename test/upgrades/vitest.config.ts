import { defineConfig } from 'vitest/config';

// `npm run record:fixtures`. With `-- --update` it replaces this version's set.
export default defineConfig({
  test: {
    include: ['test/upgrades/record.ts'],
    globalSetup: ['test/support/build.ts', 'test/support/temporal.ts'],
    provide: { overwrite: process.argv.includes('--update') },
    testTimeout: 600_000,
  },
});
