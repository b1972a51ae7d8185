// Test files share a process, so that it loads the libraries once. Each file still gets its own copy of our modules.
import v8 from 'node:v8';
import { vi } from 'vitest';

vi.useRealTimers();
vi.unstubAllEnvs();
vi.unstubAllGlobals();
vi.resetModules();

// For its stack trace query, each worker hooks every promise of the thread that runs its workflows, which here is the tests' own.
Object.assign(v8, { promiseHooks: { createHook: () => () => {} } });
