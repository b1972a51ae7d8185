import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folder } from '../support/harness.js';
import { project } from '../support/project.js';
import { screenshotJob } from '../support/screenshots.js';

test('a run with 200 screenshots of 1 MB finishes, and no history holds their bytes', async () => {
  const { script, file, sent, check } = screenshotJob(200, 1312, 800);
  const { id, run, on } = await project(script, file, { keepRequests: false });
  const { code, stdout } = await run();
  expect([code, stdout, sent.length]).toEqual([0, 'Seen them all\n', 201]);
  const measured = await check(id);
  expect(measured.bytes).toBeLessThan(10 * 2 ** 20);
  // Twenty of these would pass 20 MB.
  expect(Math.max(...sent.map((shown) => shown.length))).toBe(19);
  console.log(measured);

  const out = folder();
  expect((await on('export', ['--out', out, '--json'])).json().warnings).toEqual([]);
  expect(readdirSync(join(out, 'attachments'))).toHaveLength(200);
});
