import { createRequire } from 'node:module';

/** Loads from perdure's own copy of the Temporal SDK: the peers' is older. */
export const sdk = createRequire(new URL('../../package.json', import.meta.url));
