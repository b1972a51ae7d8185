// The real Temporal UI, as the embedded server serves it.
import { expect, test } from 'vitest';
import { call, cli, folder, latch, perdure, scripted, serve, unique, until } from '../support/harness.js';
import { newPage, screenshot } from './browser.js';
import { invoiceJob, leapYearJob } from './jobs.js';

const shown = (locator) => expect.poll(() => locator.allTextContents().then(String), { timeout: 40_000 });

/** The UI shows a summary and details as Markdown, each in a frame. */
async function metadataOf(page, frames) {
  await page.getByRole('tab', { name: 'User Metadata' }).click();
  await until(async () => (await page.locator('main iframe').count()) === frames);
  return Array.from({ length: frames }, (_, n) =>
    page.locator('main iframe').nth(n).contentFrame().locator('body'),
  );
}

async function signal(page, name) {
  // Opened again straight after a signal, the UI's dialog sends the next but stays open.
  await page.reload();
  await page.getByRole('button', { name: 'More Actions' }).click();
  await page.getByRole('menuitem', { name: 'Send a Signal' }).click();
  const dialog = page.getByRole('dialog');
  await dialog
    .locator('button', { has: page.locator('input') })
    .first()
    .click();
  await dialog.getByRole('option', { name: new RegExp(`^${name}`) }).click();
  await dialog.getByRole('button', { name: 'Submit' }).click();
  await dialog.waitFor({ state: 'hidden' });
}

test('a Plan-Execute run shows its steps, a prompt and its reply, the task and the plan', async () => {
  const { script, file, task } = invoiceJob();
  const { url } = await (await serve(script, file)).run({ task, id: 'march-vat' });
  const page = await newPage({ viewport: { width: 1280, height: 1400 } });
  await page.goto(url);
  for (const label of [
    'plan',
    'step 1 · turn 1 · read_file invoices/march.csv',
    'step 4 · report',
    'synthesise',
  ])
    await shown(page.locator('main svg text')).toContain(label);
  await screenshot(page, 'ui-plan-execute', { clip: { x: 205, y: 110, width: 1075, height: 1270 } });

  await page.locator('main svg text', { hasText: 'synthesise' }).click();
  await shown(page.locator('main svg .cm-content')).toMatch(
    /"messages"[^]*From these results[^]*"message"[^]*It is written to march-vat.md/,
  );

  const [summary, details] = await metadataOf(page, 2);
  await shown(summary).toContain(task);
  await shown(details).toContain('2. [done] Look up the VAT rate');
});

test('a Reflexion run shows its episodes, and what it learned', async () => {
  const { script, file, task } = leapYearJob();
  const { url } = await (await serve(script, file)).run({ task, id: 'leap-year' });
  const page = await newPage({ viewport: { width: 1280, height: 1300 } });
  await page.goto(url);
  for (const label of ['episode 1 · check · tests', 'episode 2 · turn 1 · read_file test.mjs'])
    await shown(page.locator('main svg text')).toContain(label);
  await screenshot(page, 'ui-reflexion', { clip: { x: 205, y: 110, width: 1075, height: 1100 } });

  await page.getByText('episode 1 · reflect').click();
  await shown(page.locator('main svg .cm-content')).toMatch(
    /This attempt failed[^]*isLeap\(1900\) should be false[^]*I left out the century rule/,
  );
  const [, details] = await metadataOf(page, 2);
  await shown(details).toMatch(/Episode 2 of 3[^]*I left out the century rule/);
});

test('the signal dialog pauses, resumes and approves, and search attributes find the run', async () => {
  const { script, file, task } = invoiceJob();
  const first = latch();
  const { start, agent } = await serve(async (request) => (await first.opened, script(request)), {
    ...file,
    name: 'clerk',
    approval: ['write_file'],
  });
  const id = await start({ task, id: 'march-vat-review' });
  const { url } = await perdure.get(id);
  const page = await newPage({ viewport: { width: 1280, height: 1000 } });
  await page.goto(url);
  await signal(page, 'pause');
  first.open();
  expect(await perdure.wait(id)).toMatchObject({ status: 'paused', usage: { toolCalls: 0 } });
  await signal(page, 'resume');
  expect(await perdure.wait(id)).toMatchObject({ status: 'waiting' });

  await page.reload();
  const [, details] = await metadataOf(page, 2);
  await shown(details).toMatch(/Needs a person[^]*write_file[^]*4\. \[running\]/);
  expect(
    await details.locator('pre').evaluateAll((all) => all.filter((one) => one.scrollWidth > one.clientWidth)),
  ).toEqual([]);
  await screenshot(page, 'ui-details', { clip: { x: 205, y: 110, width: 1075, height: 860 } });

  const other = await (await serve(['Done.'])).run();
  const list = await newPage();
  for (const [query, found, absent] of [
    ['PerdureStatus="waiting"', id, other.id],
    [`PerdureAgent="${agent.name}" AND PerdureUsd>0`, id, other.id],
    ['PerdureStrategy="tool-loop" AND PerdureTokens>0', other.id, id],
  ]) {
    await list.goto(url.replace(`/${id}`, `?query=${encodeURIComponent(query)}`));
    await shown(list.getByRole('table')).toContain(found);
    await shown(list.getByRole('table')).not.toContain(absent);
  }

  await signal(page, 'approve');
  expect((await perdure.result(id)).stopReason).toBe('answered');
  expect((await perdure.inspect(id)).actions.map(({ action }) => action)).toEqual([
    'pause',
    'resume',
    'approve',
  ]);
});

test('after a rollover, which drops the summary, the details still give the task, as text', async () => {
  const task = '<b>Add</b> [six](/six) and *seven*';
  const script = [call('evaluate_expression', { expression: '6+7' }), '13'];
  const { url } = await (await serve(script, {}, { rollOverAt: 1 })).run({ task });
  const page = await newPage();
  await page.goto(url);
  await shown((await metadataOf(page, 1))[0]).toContain(task);
});

test('the link that run prints opens the run, whatever its id', async () => {
  const { url } = await scripted(['Done.']);
  const id = `${unique('nightly')} été/2?#`;
  const { stderr } = await cli(['run', 'Say done.', '--id', id, '-a', 'agent.json'], {
    cwd: folder({ 'agent.json': { memory: false, model: { baseUrl: url } } }),
  });
  const page = await newPage();
  await page.goto(/http:\S+/.exec(stderr)[0]);
  await shown(page.getByRole('heading', { level: 1 })).toContain(id);
  await shown(page.locator('main svg text')).toContain('turn 1 · think');
});
