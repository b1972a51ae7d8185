import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';

/** The path of each object in a store that is a folder, without the records of who uses it. */
export const objectsIn = (store) =>
  (existsSync(store) ? readdirSync(store, { recursive: true, withFileTypes: true }) : [])
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name))
    .filter((path) => !/\/(default|[0-9a-f]{32})\/(uses|runs|removals)\//.test(path));
