// Sorts the test files by what they import, so that nobody keeps a list.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';

/** A file that needs only the build goes with these too. */
const NEEDS_A_SERVER = /\/local\/temporal\/|\binject\(|\bbuiltFile\(|['"`]dist\//;
/** Neither can be undone for the next file in the same process. */
const CHANGES_THE_PROCESS = /\bvi\.(mock|doMock)\(|\bRuntime\.install\(/;

/** The text of a test file, and of the helpers under test/ that it imports. */
function textsOf(file, texts = new Map()) {
  if (texts.has(file) || !file.startsWith('test/') || !existsSync(file)) return texts;
  texts.set(file, readFileSync(file, 'utf8'));
  for (const [, path] of texts.get(file).matchAll(/(?:from |import[ (])'(\.[^']*)\.js'/g))
    textsOf(posix.join(file, '..', `${path}.ts`), texts);
  return texts;
}

// Those under test/slow need a model, a browser, Python or minutes; each has its own script.
const files = readdirSync('test', { recursive: true })
  .map((file) => `test/${String(file).replaceAll('\\', '/')}`)
  .filter((file) => file.endsWith('.test.ts') && !/^test\/slow\/|\/node_modules\//.test(file));

const matching = (pattern) =>
  files.filter((file) => [...textsOf(file).values()].some((text) => pattern.test(text)));

export const isolatedTests = matching(CHANGES_THE_PROCESS);
export const serverTests = matching(NEEDS_A_SERVER).filter((file) => !isolatedTests.includes(file));
