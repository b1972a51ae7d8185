/** The last step of the build: bundling takes seconds, which no command should pay. */
import { writeFile } from 'node:fs/promises';
import { buildBundle, PREBUILT_BUNDLE } from './bundle.js';

await writeFile(PREBUILT_BUNDLE, await buildBundle());
