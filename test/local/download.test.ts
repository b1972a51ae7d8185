import { randomBytes } from 'node:crypto';
import { mkdir, readFile, readdir, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { download } from '../../src/local/download.js';
import { checksum, scratch, startHub } from './support.js';

const bytes = randomBytes(200_000);

async function setUp() {
  const hub = await startHub({ '/file': bytes });
  const folder = await scratch();
  const target = join(folder, 'file');
  const progress = [];
  const file = { url: `${hub.url}/file`, label: 'file', ...checksum(bytes) };
  const run = () => download(file, target, { env: {}, onProgress: (p) => progress.push(p) });
  const expectWhole = async () => {
    expect(checksum(await readFile(target))).toEqual(checksum(bytes));
    expect(await readdir(folder)).toEqual(['file']);
  };
  return { hub, folder, target, progress, run, expectWhole };
}

test('two calls at once share one download, whose bar reaches its end', async () => {
  const { hub, progress, run, expectWhole } = await setUp();
  await Promise.all([run(), run()]);
  await expectWhole();
  expect(hub.requests).toHaveLength(1);
  expect(progress).toContainEqual({ label: 'Downloading file', done: 200_000, total: 200_000 });
});

test('a download cut halfway is not used, and the next call mends it', async () => {
  const { hub, folder, run, expectWhole } = await setUp();
  hub.cutAfter = 100_000;
  await expect(run()).rejects.toThrow();
  expect(await readdir(folder)).not.toContain('file');
  hub.cutAfter = undefined;
  await run();
  await expectWhole();
});

test.each([
  ['resumes', bytes.subarray(0, 70_000), true, ['bytes=70000-']],
  ['starts again where the hub ignores ranges', bytes.subarray(0, 70_000), false, ['bytes=70000-']],
  ['starts again where the kept bytes are wrong', Buffer.alloc(70_000), true, ['bytes=70000-', undefined]],
  ['keeps a file that was whole', bytes, true, ['bytes=200000-']],
  ['starts again where too much was kept', Buffer.alloc(200_001), true, ['bytes=200001-', undefined]],
])('after a killed download, the next call %s', async (_, kept, ranges, expected) => {
  const { hub, target, run, expectWhole } = await setUp();
  hub.ranges = ranges;
  await writeFile(`${target}.partial`, kept);
  await mkdir(`${target}.lock`);
  await utimes(`${target}.lock`, 1, 1);
  await run();
  await expectWhole();
  expect(hub.requests.map(({ range }) => range)).toEqual(expected);
});

test('a file with a wrong checksum is deleted', async () => {
  const { hub, folder, run, expectWhole } = await setUp();
  hub.corrupt = true;
  await expect(run()).rejects.toThrow('SHA-256 is wrong');
  expect(await readdir(folder)).toEqual([]);
  hub.corrupt = false;
  await run();
  await expectWhole();
});
