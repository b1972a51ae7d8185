// Sorts the test files by what they import, so that nobody keeps a list.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';

/** What shows that a file needs a Temporal server or the build. */
const NEEDS = /\/local\/temporal\/|\binject\(|\bbuiltFile\(|['"`]dist\//;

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

export const serverTests = files.filter((file) =>
  [...textsOf(file).values()].some((text) => NEEDS.test(text)),
);
