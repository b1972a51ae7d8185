// TURNS sets the length of the run.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { namesIn, promptOf } from '../export/reading.js';
import { call, env, folder, perdure, scripted, serve } from '../support/harness.js';
import { newPage, screenshot } from './browser.js';

const TURNS = Number(process.env.TURNS ?? 1000);
const hashOf = (messages) => createHash('sha256').update(JSON.stringify(messages)).digest('hex');

test('a long run with 2 KB results and a small window has a true record, and a report that opens', async () => {
  const sent = new Set();
  const { url } = await scripted(
    ({ messages, tools }) => {
      sent.add(hashOf(messages));
      if (!tools) return 'Pages were read.';
      const n = Number(/^page (\d+)/.exec(messages.at(-1).content)?.[1] ?? 0) + 1;
      return n > TURNS ? 'All read.' : call('page', { n });
    },
    { keepRequests: false },
  );
  const run = ({ n }) => `page ${n} `.padEnd(2048, 'lorem ipsum ');
  const record = folder();
  const { start } = await serve(
    [],
    { model: { baseUrl: url, contextTokens: 8000 }, options: { maxIterations: TURNS + 1 }, record },
    {
      tools: [{ name: 'page', description: 'Reads a page', input: { type: 'object' }, effect: 'read', run }],
    },
  );
  const { id, answer } = await perdure.result(await start());
  expect(answer).toBe('All read.');

  const out = join(record, id);
  const calls = namesIn(out, 'calls');
  expect(calls.map((file) => hashOf(promptOf(out, file).messages))).toEqual([...sent]);

  const page = await newPage();
  const last = calls.length + TURNS;
  await page.goto(`${pathToFileURL(join(out, 'report.html')).href}#step-${last}`);
  expect(await page.locator(`#step-${last} .prompt`).innerText()).toContain(`page ${TURNS} lorem`);
  await page.locator('.group > summary').first().click();
  await page.locator('#step-3 > summary').click();
  expect(await page.locator('#step-3 .prompt').innerText()).toContain('page 1 lorem');
  await page.evaluate('scrollTo(0, 0)');
  await screenshot(page, 'report-long');

  const { stdout } = await promisify(execFile)(process.execPath, ['bench/long-record.js', id], { env });
  console.log(stdout);
  expect(JSON.parse(stdout).record.totalMb * 1e6).toBeLessThan(TURNS * 30_000);
});
