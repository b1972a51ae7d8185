// The console in Chromium, on a handler in this process. console-serve.test.ts has the real command.
import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { defineTool, OutcomeUnknown } from '../../src/index.js';
import { printable } from '../../src/core/text.js';
import { createHandler } from '../../src/http/index.js';
import { listen } from '../../src/http/listen.js';
import { call, lastOf, latch, perdure, serve, unique, until } from '../support/harness.js';
import { fieldsOf } from '../support/strategy-scripts.js';
import { screenshot } from './browser.js';
import { audit, button, byKeyboard, PHONE, visit } from './console-support.js';
import { invoiceJob, leapYearJob } from './jobs.js';
import { longHistory } from './long-history.js';

const CALLERS = {
  'secret-admin': { name: 'admin', can: ['start', 'read', 'approve', 'control', 'budget'] },
  'secret-reader': { name: 'reader', can: ['read'] },
  'secret-acme': { name: 'shop', tenant: 'acme', can: ['read'] },
};

/** Mounts a handler under a path, as an application would, and gives the console's address. */
async function mount(...agents) {
  const listener = await listen({ host: '127.0.0.1', port: 0, guarded: true });
  onTestFinished(() => listener.close());
  const authenticate = (request) => CALLERS[request.headers.get('authorization')?.replace('Bearer ', '')];
  listener.open(createHandler(perdure, { agents, authenticate, basePath: '/agents' }));
  return `${listener.url}/agents/console`;
}

const REFUND = { order: 'A-1042', amount: 480, reason: 'The espresso machine arrived with a cracked boiler' };
const JOBS = {
  'Refund order A-1042, which arrived broken': call('refund', REFUND),
  'Replace the grinder of order A-1057': call('ask_user', {
    question: 'The black grinder is sold out. What shall I offer?',
    choices: ['The steel one', 'A voucher'],
  }),
  'Book a courier for the return of order A-1033': call('book_courier', { order: 'A-1033', day: 'Friday' }),
  'Add up the refunds of March': call('evaluate_expression', { expression: '480 + 125' }),
  'Draft a reply to the review of order A-0998': {
    status: 401,
    body: { error: { message: 'The key has expired' } },
  },
};

/** A support agent with one run for each kind of need, in the order of `JOBS`. */
async function helpDesk(count = 5) {
  const faults = { keyExpired: true };
  const script = (request) => {
    const reply = request.messages.at(-1).role === 'user' && JOBS[lastOf(request)];
    return reply && (!reply.status || faults.keyExpired) ? reply : `Done: ${lastOf(request)}`;
  };
  const tools = [
    { name: 'refund', description: 'Refunds', run: ({ amount }) => `refunded ${amount}` },
    { name: 'book_courier', description: 'Books', run: () => Promise.reject(new OutcomeUnknown('cut')) },
  ];
  const file = {
    model: { price: { input: 3, output: 15 } },
    tools: { ask: true, math: true },
    approval: ['refund'],
    onUnknownOutcome: 'wait',
    budget: { usd: 2, modelCalls: 20 },
  };
  const { agent, run } = await serve(script, file, { tools });
  const ids = [];
  for (const task of Object.keys(JOBS).slice(0, count))
    ids.push((await run({ task, ...(task.startsWith('Add') && { budget: { modelCalls: 1 } }) })).id);
  return { agent, ids, faults };
}

test('on a phone and by keyboard alone, a person signs in and settles every kind of need, oldest first', async () => {
  const { agent, ids, faults } = await helpDesk();
  const url = await mount(agent);
  const page = await visit(url, undefined, { viewport: PHONE });
  const type = (text) => page.keyboard.type(text);
  await page.sees('Whoever runs this server can give you one');
  await type('wrong\n');
  await page.sees('does not know that token');
  await audit(page, 'sign-in');
  await page.keyboard.press('Control+A');
  await type('secret-admin\n');
  await page.sees('Inbox (5)');
  const cards = page.locator('article');
  expect(await cards.locator('a').allInnerTexts()).toEqual(Object.keys(JOBS));
  expect(await cards.nth(4).innerText()).toContain('The key has expired');
  await audit(page, 'inbox');

  const reader = await visit(url, 'secret-reader');
  await reader.sees('Inbox (5)');
  expect(await reader.locator('main button, nav a[href="#/new"]').count()).toBe(0);
  await reader.getByRole('link', { name: 'Refund order' }).click();
  await reader.sees('This waits for someone whose token has “approve”');
  expect(await reader.locator('main button').count()).toBe(0);

  await byKeyboard(button(page, 'Deny'));
  await byKeyboard(page.getByLabel('Reason'), 'End');
  await type('Send a new one\n');
  await page.sees('Denied by admin: “Send a new one”');
  await byKeyboard(button(page, 'A voucher'));
  await page.sees('Answered by admin');
  await byKeyboard(page.getByLabel('What happened'), 'End');
  await type('Booked as 7731');
  await byKeyboard(button(page, 'Tell the agent'));
  await page.sees('Resolved by admin');
  await byKeyboard(page.getByLabel('Model calls', { exact: true }), '5');
  await type('\n');
  await page.sees('Resumed by admin, with {"modelCalls":5}');
  faults.keyExpired = false;
  await byKeyboard(button(page, 'Try again now'));
  await page.sees('Nothing needs you');
  const answers = await Promise.all(ids.map(async (id) => (await perdure.result(id)).answer));
  expect(answers).toEqual(
    ['Send a new one', 'A voucher', 'Booked as 7731', '605', 'Draft a reply'].map((text) =>
      expect.stringContaining(text),
    ),
  );
  await reader.sees('Denied by admin');

  await byKeyboard(page.getByRole('link', { name: 'Runs', exact: true }));
  await until(async () => (await page.locator('.runs li').count()) === 5);
  await audit(page, 'runs');
  await byKeyboard(page.getByLabel('Status'), 'f');
  await byKeyboard(button(page, 'Filter'));
  await page.sees('No run matches');
  expect(page.url()).toMatch(/#\/runs\?status=failed$/);
});

test('by keyboard, a run is started, followed, paused, steered, resumed, forked and cancelled', async () => {
  const { script, file, task } = invoiceJob();
  const [midway, forked] = [latch(), latch()];
  const held = async (request) => {
    if (JSON.stringify(request.messages).includes('Start over')) await forked.opened;
    if (lastOf(request).includes('Standard rate')) await midway.opened;
    return { ...script(request), delayMs: 0 };
  };
  const { agent, model } = await serve(held, { ...file, name: unique('books') });
  const page = await visit(await mount(agent), 'secret-admin', { viewport: PHONE });
  const status = (text) => page.locator('.run-head .tag', { hasText: text }).waitFor();
  const fill = async (label, text) => {
    await byKeyboard(page.getByLabel(label, { exact: true }), 'Control+A');
    await page.keyboard.insertText(text);
  };
  await byKeyboard(page.getByRole('link', { name: 'New run' }));
  await fill('Task', task);
  await byKeyboard(page.locator('summary'));
  await fill('Labels', 'month=march');
  await fill('Model calls', '3,0');
  await page.keyboard.press('Enter');
  await page.sees('Model calls must be a number');
  await audit(page, 'new');
  await fill('Model calls', '30');
  await page.keyboard.press('Enter');

  await page.locator('.row', { hasText: 'vat.txt' }).first().waitFor();
  const id = page.url().split('/').at(-1);
  await until(async () => (await page.locator('.plan .tag').first().innerText()) === 'done');
  await byKeyboard(button(page, 'Pause'));
  await status('paused');
  await byKeyboard(button(page, 'Steer'));
  await fill('Guidance', 'Round to pence');
  await audit(page, 'steer');
  await byKeyboard(button(page, 'Send'));
  await page.sees('steer by admin');
  midway.open();
  await byKeyboard(button(page, 'Resume'));
  await status('completed');
  expect(JSON.stringify(model.requests.at(-1))).toContain('Round to pence');
  expect(await page.locator('.plan .tag').allInnerTexts()).toEqual(Array(4).fill('done'));
  expect(await page.locator('main').innerText()).toMatch(/month=march[^]*invoices is 503\.15[^]*14 of 30/);
  expect(await page.getByRole('link', { name: 'Temporal UI' }).getAttribute('href')).toBe(
    (await perdure.get(id)).url,
  );

  await byKeyboard(page.locator('.row:not(.aside) > summary').nth(2));
  await page.sees('Harbour Cafe');
  await audit(page, 'plan');
  await byKeyboard(button(page, 'Fork from here'));
  await fill('Guidance', 'Start over');
  await byKeyboard(button(page, 'Start the fork'));
  await page.sees(`forked from ${id} at step 3`);
  await byKeyboard(button(page, 'Cancel'));
  await byKeyboard(button(page, 'Cancel the run'));
  await status('cancelled');
  forked.open();
});

test("an edit that the tool's own validator refuses is explained, and the call still waits", async () => {
  const amount = z.number().refine((n) => n <= 480, 'is more than was paid');
  const refund = defineTool({
    name: 'refund',
    description: 'Refunds',
    input: z.object({ amount }),
    run: () => 'ok',
  });
  const { agent, run } = await serve(
    [call('refund', { amount: 480 }), 'Done'],
    { approval: [{ tool: 'refund', timeout: '48h' }] },
    { tools: [refund] },
  );
  const { id } = await run();
  const page = await visit(`${await mount(agent)}#/runs/${id}`, 'secret-admin');
  await page.sees('times out in 47 hours');
  await button(page, 'Edit').click();
  await page.getByLabel('amount').fill('500');
  await page.keyboard.press('Enter');
  await page.sees(/The tool refused your edit[^]*is more than was paid/);
  await button(page, 'Approve').click();
  await page.getByText('Approved by admin.', { exact: true }).waitFor();
});

test('empty, loading and error states say what to do', async () => {
  const { agent, run } = await serve(['Done']);
  const page = await visit(await mount(agent), 'secret-acme', { viewport: PHONE });
  await page.sees('Nothing needs you');
  await audit(page, 'empty');
  const slow = latch();
  await page.route(/\/runs\?limit/, (route) => slow.opened.then(() => route.continue()));
  await page.go('/runs');
  await page.sees('Loading the runs');
  slow.open();
  await page.sees('They appear here once somebody starts one');
  for (const [hash, text] of [
    ['/runs?since=soon', /Bad query.*since/],
    [`/runs/${(await run({ tenant: 'other' })).id}`, 'your token may be for another tenant'],
    ['/new', 'a token with the right to start'],
    ['/runs/100%', 'There is no such run'],
    ['/nowhere', 'Check the link'],
  ]) {
    await page.go(hash);
    await page.sees(text);
  }
  await page.route(/\/agents\/(me|runs)/, (route) => route.fulfill({ status: 401 }));
  await page.go('/');
  await page.sees('Your token is no longer accepted');
});

test('markup in a task, a plan, an answer, a result, a label or a file stays text', async () => {
  const hostile = `</p><img src=x onerror=alert(1)><script>alert(2)</script>"'&amp;\u202e`;
  const name = '<img src=x onerror=alert(3)> "é".html';
  const json = { steps: { steps: [hostile] }, status: { status: 'done' } };
  const calls = [
    call('write_file', { path: name, content: `${hostile}\n` }),
    call('echo', { [hostile]: hostile }),
  ];
  const { agent, run } = await serve(
    (request) => (fieldsOf(request) ? { json: json[fieldsOf(request)] } : (calls.shift() ?? hostile)),
    { strategy: 'plan-execute', approval: ['echo'], workspace: {}, tools: { files: { write: true } } },
    { tools: [{ name: 'echo', description: 'Echoes', input: { type: 'object' }, run: () => hostile }] },
  );
  const task = `${hostile}\n${'and so on '.repeat(30)}to its end`;
  const { id } = await run({ task, id: unique('<b>a/b?c#d%'), labels: { note: '<i>x</i>' } });
  const page = await visit(await mount(agent), 'secret-admin', { viewport: PHONE });
  const shows = async (...places) => {
    for (const place of places)
      await page
        .locator(place, { hasText: printable(hostile) })
        .first()
        .waitFor();
    expect(await page.locator('body :is(img, script, i)').count()).toBe(0);
    expect(await page.locator('body').textContent()).not.toContain('\u202e');
  };
  await shows('article a', '.arguments dt', '.arguments dd');
  await page.locator('article a').click();
  await page.sees(id);
  await button(page, 'Approve').click();
  await page.getByRole('heading', { name: 'Answer' }).waitFor();
  await page.locator('.row, .run-head details').evaluateAll((all) => all.forEach((one) => (one.open = true)));
  await page.sees('to its end');
  await shows(
    'h1',
    '.run-head .text',
    'section > .text',
    '.plan',
    'h3:text-is("result") + pre',
    '.diff .added',
  );
  expect(await page.locator('.file code').innerText()).toBe(name);
  await audit(page, 'markup');

  // Were some text to get through as markup, the page's policy would still stop it.
  const attempts = await page.evaluate(() =>
    [() => (document.body.innerHTML = '<b>'), () => (document.createElement('script').text = '1')].map(
      (attempt) => {
        try {
          return attempt();
        } catch (error) {
          return error.message;
        }
      },
    ),
  );
  expect(attempts).toEqual(Array(2).fill(expect.stringContaining('Trusted')));
  await until(() => page.oddities.length === 2);
  page.oddities.length = 0;
  const headers = (await page.request.get(page.url())).headers();
  expect(headers['content-security-policy']).toMatch(/^default-src 'none'; script-src 'self';(?!.*unsafe)/);
});

test("a run's page shows its episodes and its changed files, and gives the patch", async () => {
  const { script, file, task } = leapYearJob();
  const { root, ...files } = file.tools.files;
  const { agent, run } = await serve((request) => ({ ...script(request), delayMs: 0 }), {
    ...file,
    name: unique('coder'),
    workspace: { from: root },
    tools: { files },
  });
  const { id } = await run({ task });
  const page = await visit(`${await mount(agent)}#/runs/${id}`, 'secret-reader');
  await page.locator('.diff').waitFor();
  expect(await page.locator('.cards .tag').allInnerTexts()).toEqual(['failed', 'passed']);
  expect(await page.locator('.removed, .added').allInnerTexts()).toEqual([
    expect.stringMatching(/^-.*% 4 === 1/),
    expect.stringMatching(/^\+.*% 400 === 0/),
  ]);
  await audit(page, 'changes');
  const [patch] = await Promise.all([
    page.waitForEvent('download'),
    button(page, 'Download the patch').click(),
  ]);
  expect(readFileSync(await patch.path(), 'utf8')).toMatch(/^diff --git a\/leap.mjs b\/leap.mjs/);
});

test('a run of 10,000 steps opens within 2 s of a short one, and its pages reach every step', async () => {
  const { agent, run } = await serve([call('evaluate_expression', { expression: '1+1' }), 'Two'], {
    tools: { math: true },
  });
  const short = await run();
  const long = await longHistory(agent, 'Read every page', 10_000);
  const page = await visit(await mount(agent), 'secret-reader');
  const row = (n) => page.locator(`.row .number:first-child:text-is("${n}")`).waitFor();
  const opening = async (id, last) => {
    await page.go(`/runs/${id}`);
    const began = performance.now();
    await page.reload();
    await row(last);
    return Math.round(performance.now() - began);
  };
  const times = { short: [], long: [] };
  for (let round = 0; round < 3; round++) {
    times.short.push(await opening(short.id, 3));
    times.long.push(await opening(long, 10_000));
  }
  console.log('Milliseconds to open a run:', times);
  expect(Math.min(...times.long) - Math.min(...times.short)).toBeLessThan(2000);
  expect(await page.locator('.row').count()).toBe(50);
  for (const [name, range] of [
    ['Earlier', '9,901 to 9,950'],
    ['First', '1 to 50'],
    ['Later', '51 to 100'],
    ['Latest', '9,951 to 10,000'],
  ]) {
    await button(page, name).click();
    await page.getByText(`${range} of 10,000`, { exact: true }).waitFor();
  }
  await screenshot(page, 'console-long');
});
