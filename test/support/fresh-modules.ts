// Test files share a process, so that it loads the libraries once. Each file still gets its own copy of our modules.
import { vi } from 'vitest';

vi.useRealTimers();
vi.unstubAllEnvs();
vi.unstubAllGlobals();
vi.resetModules();
