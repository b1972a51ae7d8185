import { defineConfig } from 'vitest/config';

// The suite kills its server, so it starts its own and shares none.
export default defineConfig(({ mode }) => ({
  test: {
    include: ['test/chaos/chaos.ts'],
    globalSetup: 'test/support/build.ts',
    provide: { short: mode === 'short' },
    reporters: 'verbose',
    testTimeout: 3_600_000,
  },
}));
