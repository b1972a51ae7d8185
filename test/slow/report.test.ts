import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { printable } from '../../src/core/text.js';
import { call, folder, lastOf, perdure, serve } from '../support/harness.js';
import { png } from '../support/pictures.js';
import { fieldsOf, PRODUCT, PRODUCT_TASK, productScript } from '../support/strategy-scripts.js';
import { newPage, screenshot } from './browser.js';
import { invoiceJob, leapYearJob } from './jobs.js';

/** `oddities` collects what a self-contained page never causes: requests, errors, dialogs. */
async function reportOf({ id }, { redact, ...options } = {}) {
  const { out } = await perdure.export(id, { out: folder(), redact });
  const url = pathToFileURL(join(out, 'report.html')).href;
  const page = await newPage(options);
  const oddities = [];
  page.on('request', (request) => request.url() === url || oddities.push(request.url()));
  for (const event of ['console', 'pageerror', 'dialog']) page.on(event, (what) => oddities.push(what));
  await page.goto(url);
  return { page, oddities };
}

async function openAll(page) {
  const rows = await page.locator('.row').count();
  await page.locator('.row').evaluateAll((all) => all.forEach((row) => (row.open = true)));
  await page
    .locator('.body')
    .nth(rows - 1)
    .waitFor();
}

test("the report shows the task's picture, and a tool's when its step is opened", async () => {
  const root = folder();
  writeFileSync(join(root, 'a.png'), png(1, 300, 200));
  writeFileSync(join(root, 'b.png'), png(2, 400, 100));
  const { run } = await serve([call('read_file', { path: 'b.png' }), 'Noise'], {
    model: { images: true },
    tools: { files: { root } },
  });
  const { page, oddities } = await reportOf(await run({ files: [join(root, 'a.png')] }));
  await openAll(page);
  await page.locator('#step-2 img').scrollIntoViewIfNeeded();
  await page.waitForFunction("[...document.images].map((image) => image.naturalWidth).join() === '300,400'");
  expect(oddities).toEqual(Array(2).fill(expect.stringMatching(/^file:.*\/attachments\/\w{64}\.png$/)));
  await screenshot(page, 'report-pictures', { fullPage: true });
});

test('a plan links to its steps, and a click shows the prompt as the endpoint got it', async () => {
  const { script, file, task } = invoiceJob();
  const { run, model } = await serve(script, file);
  const { page, oddities } = await reportOf(await run({ task }), { colorScheme: 'dark' });
  expect(await page.locator('h1').innerText()).toBe(task);
  expect(await page.locator('.plan .tag').allInnerTexts()).toEqual(['done', 'done', 'done', 'done']);
  expect(await page.locator('table').innerText()).toMatch(/planner\s+1\s.*\$0\.\d+\s+main\s+13\s/);
  expect(await page.evaluate('getComputedStyle(document.body).backgroundColor')).toBe('rgb(19, 22, 27)');

  await page.getByRole('link', { name: 'Look up the VAT rate' }).click();
  await page.locator('#step-6 .prompt').waitFor();
  await page.locator('#step-8 > summary').click();
  await page.locator('#step-8 .prompt').waitFor();
  expect(await page.locator('#step-8 .prompt > .block pre').allTextContents()).toEqual(
    model.requests
      .find((request) => lastOf(request).includes('Standard rate'))
      .messages.map(({ content }) => content || 'read_file {"path":"vat.txt"}'),
  );
  expect(await page.locator('#step-8 .outcome').innerText()).toContain('The standard rate is 20%.');
  expect(oddities).toEqual([]);
});

test('episodes show their drafts, verdicts and reflections, and keep their shape when redacted', async () => {
  const { script, file, task } = leapYearJob();
  const run = await (await serve(script, file)).run({ task, id: 'fix-leap-year' });
  const { page } = await reportOf(run, { viewport: { width: 1100, height: 1312 } });
  expect(await page.locator('.cards .card').allInnerTexts()).toEqual([
    expect.stringMatching(/episode 1 failed[^]*isLeap\(1900\)[^]*century rule/),
    expect.stringMatching(/episode 2 passed[^]*Gregorian/),
  ]);
  await page.locator('#step-3 > summary').click();
  await page.locator('#step-3 .prompt').waitFor();
  await screenshot(page, 'report');

  const redacted = await reportOf(run, { redact: true });
  await openAll(redacted.page);
  expect(await redacted.page.locator('.cards .tag').allInnerTexts()).toEqual(['failed', 'passed']);
  expect(await redacted.page.locator('main').innerText()).not.toContain('isLeap');
  expect(redacted.oddities).toEqual([]);
});

test('thoughts are drawn as a tree', async () => {
  const { run } = await serve(productScript('tree-of-thoughts'), { strategy: 'tree-of-thoughts' });
  const { page } = await reportOf(await run({ task: PRODUCT_TASK }));
  expect(await page.locator('.tree > ul > li').count()).toBe(3);
  expect(await page.locator('.tree > ul > li > .pruned').count()).toBe(1);
  expect(await page.locator('.tree li li').first().innerText()).toMatch(new RegExp(`final\\s+${PRODUCT}`));
  await screenshot(page, 'report-tree');
});

test.for(['plan-execute', 'reflexion', 'tree-of-thoughts'])(
  '%s: hostile text stays text',
  async (strategy) => {
    const hostile = `</script></title></svg><!--<script>alert(1)</script><img src=x onerror=alert(2)>"'&amp;\u001b[2J\u202e`;
    const json = {
      steps: { steps: [hostile] },
      status: { status: 'done' },
      'reason,solved': { reason: hostile, solved: false },
      'thought,final': { thought: hostile, final: true },
      'reason,score': { reason: hostile, score: 9 },
    };
    const { run } = await serve(
      (request) => {
        if (fieldsOf(request)) return { json: json[fieldsOf(request)] };
        return request.tools && request.messages.at(-1).role !== 'tool'
          ? call('echo', { [hostile]: hostile })
          : hostile;
      },
      { strategy, model: { name: hostile } },
      { tools: [{ name: 'echo', description: hostile, input: { type: 'object' }, run: () => hostile }] },
    );
    const { page, oddities } = await reportOf(await run({ task: hostile, id: `<b>${strategy}</title>` }));
    await openAll(page);
    expect(await page.title()).toBe(`<b>${strategy}</title> · perdure`);
    for (const place of ['h1', '.text', '.plan, .cards, .tree', '.prompt'])
      expect(await page.locator(place).first().textContent(), place).toContain(printable(hostile));
    expect(await page.locator('img, main script:not([type="application/json"])').count()).toBe(0);
    expect(await page.locator('main').innerText()).not.toMatch(/(?![\n\t])[\p{Cc}\u202e]/u);
    expect(oddities).toEqual([]);

    // Were some text to get through as markup, the page's policy would still stop it.
    await expect(page.addScriptTag({ content: 'document.title = "ran"' })).rejects.toThrow();
    expect(await page.title()).not.toBe('ran');
  },
);
