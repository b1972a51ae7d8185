// A background job can change the workspace between a file tool's check of a path and its use of it.
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Pace } from '../../activities/tools/files/limits.js';
import { locate } from '../../activities/tools/files/paths.js';
import { bytesOf } from '../../activities/tools/files/read.js';
import { listDirectory } from '../../activities/tools/files/walk.js';
import { writeInRoot } from '../../activities/tools/files/write.js';

const write = (place) => writeInRoot(place, Buffer.from('x'));

test.runIf(process.platform === 'linux').each([
  ['sub/file', bytesOf],
  ['sub', (place) => listDirectory(place, '*', new Pace(new AbortController().signal))],
  ['sub/new', write],
  ['sub/deep/er/new', write],
])('%s is refused once sub has become a link out', async (path, use) => {
  const top = mkdtempSync(join(tmpdir(), 'perdure-'));
  onTestFinished(() => rmSync(top, { recursive: true }));
  const [root, outside] = [join(top, 'root'), join(top, 'outside')];
  for (const dir of [join(root, 'sub'), outside]) {
    mkdirSync(dir, { recursive: true });
    writeFileSync(join(dir, 'file'), '');
  }
  const place = await locate(root, path);
  rmSync(join(root, 'sub'), { recursive: true });
  symlinkSync(outside, join(root, 'sub'));
  await expect(use(place)).rejects.toThrow('leads outside the workspace');
  expect(readdirSync(outside)).toEqual(['file']);
});
