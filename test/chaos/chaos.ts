import { spawn } from 'node:child_process';
import { once, setMaxListeners } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, inject, test, vi } from 'vitest';
import { STRATEGY_NAMES } from '../../src/core/strategies.js';
import { errand } from '../support/errands/errands.js';
import { NO_VIOLATIONS, readRuns, violations } from './audit.js';
import { chance, pick, SEED } from './chance.js';
import { promptKey } from './endpoint.js';
import { attend, FOREIGN_PAYLOADS, signalRaw } from './operator.js';
import { freeze, kill, openWorld, starve } from './world.js';

const SHORT = inject('short');
const SIZE = SHORT ? { runs: 18, faults: 10 } : { runs: 90, faults: 40 };
const ROLL_OVER_AT = [1, 30, 60, 2000];
const TAKEOVER_MS = 4000;
/** Each round of ten has every kind of fault, in an order that the seed picks. */
const FAULTS = [
  ...Array(5).fill('workerKills'),
  'serverKills',
  'serverKills',
  'workerFreezes',
  'serverFreezes',
  'starvedWorkers',
];
/** Faults take aim at these in turn, since a fault at any time mostly finds a worker waiting. */
const MOMENTS = ['request', 'after pay', 'request', 'before pay', 'after reserve', 'before look_up'];
const AIM_MS = 8000;
/** How long runs get to end after the last fault. */
const PATIENCE_MS = 300_000;

const count = (items, fits) => items.filter(fits).length;

function errands(site, length, from = 0) {
  return Array.from({ length }, (_, index) => {
    const n = from + index;
    const twist = n % 18 === 9 ? 'skill' : 'plain';
    return { id: `${site.name}-${n + 1}`, ...errand(n + 1, STRATEGY_NAMES[n % 9], twist) };
  });
}

function deadline(ms?) {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const after = (delay) => void setTimeout(() => controller.abort(), delay).unref();
  if (ms) after(ms);
  return { signal: controller.signal, after };
}

/** The errands as they go with no fault. */
async function undisturbed(world, starts) {
  const site = await world.openSite('calm');
  const worker = await site.startWorker();
  const calm = starts.map((start) => ({ ...start, id: `calm-${start.id}` }));
  const queue = calm.values();
  const lane = async () => {
    for (const start of queue) await attend(site, start, deadline(PATIENCE_MS).signal);
  };
  await Promise.all(Array.from({ length: 18 }, lane));
  await kill(worker);
  const runs = await readRuns(site, calm);
  expect(violations(site, runs, runs)).toEqual(NO_VIOLATIONS);
  // An answer that did not depend on its errand would make the comparison idle.
  expect(new Set(runs.map(({ answer }) => answer)).size).toBe(runs.length);
  expect(runs.filter(({ answer }) => !answer.includes('receipt='))).toEqual([]);
  return runs;
}

function unreliably(answer, key, nth) {
  const roll = chance('reply', key, nth);
  if (roll < 0.04) return { stall: true };
  if (roll < 0.05) return { status: 401 };
  if (roll < 0.07) return { status: 429, headers: { 'retry-after': '1' } };
  if (roll < 0.12) return { status: pick([500, 502, 503], key) };
  return { ...answer, cut: roll < 0.17, delayMs: 50 + 400 * chance('delay', key) };
}

test(`${SIZE.runs} runs come through ${SIZE.faults} kills and freezes, bad replies, pauses and rollovers`, async () => {
  const began = Date.now();
  const world = await openWorld();
  const site = await world.openSite('storm', {
    reply: unreliably,
    dropsPayment: (errand) => chance('drop', errand) < 0.3,
    delayMs: 250,
    timeout: '3s',
    file: { takeoverAfter: TAKEOVER_MS / 1000 },
  });
  const starts = errands(site, SIZE.runs);
  const expected = await undisturbed(world, starts);

  const workers = await Promise.all([site.startWorker(1), site.startWorker(30)]);
  const { signal, after } = deadline();
  const attended = [];
  const open = new Set();
  const dealt = Object.fromEntries(
    [...FAULTS, 'foreignSignals', 'faultsWithRunsOpen'].map((name) => [name, 0]),
  );
  let stopped = Promise.resolve();
  /** Waits until no worker has been stopped for longer than a tool takes. */
  async function atRest() {
    for (let seen; seen !== stopped; await sleep(1500)) await (seen = stopped);
  }
  for (let n = 1; n <= SIZE.faults; n++) {
    for (const start of starts.slice(attended.length, Math.ceil((n * SIZE.runs) / SIZE.faults))) {
      open.add(start.id);
      const pauseMs = 1500 * chance('pause', start.id);
      attended.push(attend(site, start, signal, { pauseMs, atRest }).then(() => open.delete(start.id)));
    }
    await sleep(500 * chance('wait', n));
    // These runs may have just ended.
    await site.perdure.pause(pick([...open], 'paused', n)).catch(() => {});
    const foreign = [pick(['steer', 'hello'], 'signal', n), FOREIGN_PAYLOADS[n % FOREIGN_PAYLOADS.length]];
    await signalRaw(site.perdure, pick([...open], 'signalled', n), ...foreign).then(
      () => dealt.foreignSignals++,
      () => {},
    );
    const [busy] = await once(site.moments, MOMENTS[n % MOMENTS.length], {
      signal: AbortSignal.timeout(AIM_MS),
    }).catch(() => []);

    const round = Math.floor((n - 1) / FAULTS.length);
    const order = [...FAULTS.keys()].sort((a, b) => chance('order', round, a) - chance('order', round, b));
    const fault = FAULTS[order[(n - 1) % FAULTS.length]];
    const victim = workers.includes(busy) ? workers.indexOf(busy) : pick([0, 1], 'victim', n);
    expect(workers[victim].exitCode, 'a worker ended by itself').toBeNull();
    dealt[fault]++;
    if (open.size > 0) dealt.faultsWithRunsOpen++;
    await {
      serverKills: () => world.killServer(),
      serverFreezes: () => world.freezeServer(1.5 * TAKEOVER_MS),
      workerFreezes: () => (stopped = freeze(workers[victim].pid, 1.5 * TAKEOVER_MS)),
      starvedWorkers: () => (stopped = starve(workers[victim].pid, 2 * TAKEOVER_MS)),
      async workerKills() {
        await kill(workers[victim]);
        workers[victim] = await site.startWorker(pick(ROLL_OVER_AT, 'rollover', n));
      },
    }[fault]();
  }
  after(PATIENCE_MS);
  await Promise.all(attended);

  const runs = await readRuns(site, starts);
  const steps = runs.flatMap((run) => run.steps);
  const actions = runs.flatMap((run) => run.actions ?? []);
  const attempts = steps.flatMap(({ failedAttempts }) => failedAttempts);
  const faults = {
    ...dealt,
    cutStreams: count(site.requests, ({ cut }) => cut),
    droppedPayments: site.dropped.length,
    races: site.races.length,
    endpointErrors: count(site.requests, ({ refused }) => refused),
    stalledStreams: count(site.requests, ({ stalled }) => stalled),
    pauses: count(actions, ({ action }) => action === 'pause'),
    rollovers: runs.reduce((sum, { rollovers = 0 }) => sum + rollovers, 0),
  };
  const cutShort = {
    modelAttemptsCutShort: count(attempts, ({ error }) => error.includes('worker stopped')),
    toolCallsRetried: count(steps, (step) => step.kind === 'tool' && step.attempts > 1),
    unknownThatHappened: count(actions, ({ details }) => 'happened' in details),
    unknownThatHadNot: count(actions, ({ details }) => details.retry),
  };
  const payments = count(site.effects(), ({ tool }) => tool === 'pay');
  const seconds = Math.round((Date.now() - began) / 1000);
  const size = { runs: runs.length, steps: steps.length, requests: site.requests.length, payments };
  console.log({ seed: SEED, seconds, ...size, ...faults, ...cutShort });

  expect(violations(site, runs, expected)).toEqual(NO_VIOLATIONS);
  expect(payments).toBe(
    count(
      expected.flatMap((run) => run.steps),
      ({ tool }) => tool === 'pay',
    ),
  );
  // A storm that missed proves nothing. A short one may miss in some ways.
  const needed = SHORT
    ? { ...faults, cutShort: Math.max(...Object.values(cutShort)) }
    : { ...faults, ...cutShort };
  expect(Object.keys(needed).filter((name) => needed[name] === 0)).toEqual([]);
});

test('each check catches the fault that it is for', async () => {
  const world = await openWorld();
  const cutOnce = (answer, _key, nth) => ({ ...answer, cut: nth === 1 && answer.text?.includes('stock=13') });
  const site = await world.openSite('sabotage', { reply: cutOnce });
  const start = (id, n, twist?) => ({ id, ...errand(n, 'tool-loop', twist) });
  const starts = [
    start('ended', 1),
    start('stuck', 2),
    start('misled', 3, 'doubt'),
    start('rash', 4, 'doubt'),
    start('echoed', 5),
    start('cheap', 6),
  ];
  const [ended, stuck, misled, rash, echoed, cheap] = starts;
  const [expected] = await Promise.all([undisturbed(world, starts), site.startWorker()]);

  const { perdure } = site;
  const { signal } = deadline(PATIENCE_MS);
  await Promise.all([
    ...[ended, stuck].map(async (one) => perdure.wait(await perdure.start({ ...one, agent: site.name }))),
    attend(site, misled, signal, { settle: () => ({ happened: 'receipt=1' }) }),
    attend(site, rash, signal, { settle: () => ({ retry: true }) }),
    attend(site, echoed, signal),
    attend(site, cheap, signal),
  ]);
  await perdure.temporal.workflow.getHandle('ended').terminate();
  const { messages } = await perdure.step('echoed', 1);
  const unheardOf = messages.slice(1);
  for (const sent of [messages, unheardOf]) {
    const body = JSON.stringify({ model: 'scripted', messages: sent });
    await fetch(`${site.url}/chat/completions`, { method: 'POST', body });
  }

  const runs = await readRuns(site, [...starts, { id: 'vanished' }]);
  runs[4].usage = { ...runs[4].usage, modelCalls: 1 };
  // As if what the cut stream had sent were free, and as if nothing told the loser of a race.
  const cut = runs[5].calls.at(-1);
  cut.usage = { ...cut.usage, outputTokens: cut.usage.outputTokens - cut.failedAttempts[0].outputTokens };
  const credulous = {
    ...site,
    perdure: Object.create(perdure, {
      approve: { value: async (...args) => perdure.approve(...args).catch(() => {}) },
    }),
  };
  await attend(credulous, start('raced', 7), signal);
  runs.splice(6, 0, ...(await readRuns(site, [{ id: 'raced' }])));
  const found = violations(site, runs, [...expected, runs[6]]);
  expect({
    ...found,
    misspent: found.misspent.toSorted((a, b) => a.slice(0, 5).localeCompare(b.slice(0, 5))),
  }).toEqual({
    lost: [/^ended: failed/, /^stuck: waiting/, /^vanished: There is no run/].map((line) =>
      expect.stringMatching(line),
    ),
    wrong: [expect.stringMatching(/^misled: .*receipt=1 /)],
    repeated: ['errand 4: pay took effect twice'],
    paidTwice: [
      'echoed, turn 1 / think: more requests than attempts',
      'echoed, turn 1 / think: more requests served than charged',
      'echoed, turn 1 / think: a request after its result was recorded',
      `no step has the prompt ${promptKey(unheardOf)}`,
    ],
    miscounted: [expect.stringMatching(/^echoed/)],
    misspent: [/^cheap.* outputTokens/, /^echoed.* inputTokens/, /^echoed.* outputTokens/].map((line) =>
      expect.stringMatching(line),
    ),
    bothWon: [expect.stringMatching(/^raced/)],
  });
});

test('a command and a model call come through a restart and a freeze of the server, once each', async () => {
  const world = await openWorld();
  const at = (name) => join(world.home, name);
  const command = (n) => `echo ${n} >> started; until [ -e go-${n} ]; do sleep 0.1; done; echo built`;
  const site = await world.openSite('build', {
    file: { takeoverAfter: 3, tools: { shell: true }, budget: { modelCalls: 4 }, checks: [], memory: false },
    model({ messages }) {
      if (messages.at(-1).role === 'tool') return { text: messages.at(-1).content };
      const [, kind, n] = /^(\w+) (\d)/.exec(messages.at(-1).content);
      return kind === 'Think'
        ? { text: 'thought', delayMs: 4000 }
        : { calls: [{ name: 'run_command', arguments: { command: command(n) } }] };
    },
  });
  await site.startWorker();
  const faults = [() => world.killServer(6000), () => world.freezeServer(6000)];
  for (const [n, fault] of faults.entries()) {
    const start = (task) => site.perdure.start({ agent: site.name, task });
    const asked = site.requests.length;
    const building = await start(`Build ${n}`);
    await vi.waitUntil(
      () => existsSync(at('started')) && readFileSync(at('started'), 'utf8').includes(`${n}`),
      60_000,
    );
    const thinking = await start(`Think ${n}`);
    await vi.waitUntil(() => site.requests.length === asked + 2, 60_000);
    // The reply comes while the server is away, and the command ends after its attempt has timed out.
    await fault();
    await sleep(3000);
    writeFileSync(at(`go-${n}`), '');
    const ended = await Promise.all([building, thinking].map((id) => site.perdure.wait(id)));
    expect(ended).toMatchObject([
      { answer: expect.stringContaining('built') },
      { answer: 'thought', usage: { modelCalls: 1 } },
    ]);
    expect(site.requests).toHaveLength(asked + 3);
  }
  expect(readFileSync(at('started'), 'utf8')).toBe('0\n1\n');
});

test.skipIf(SHORT)(
  'beside twenty busy processes, a long run is taken over, and nothing else is tried twice',
  async () => {
    const TURNS = 300;
    const world = await openWorld();
    function model({ messages }) {
      const turn = count(messages, ({ role }) => role === 'tool');
      return turn < TURNS
        ? { calls: [{ name: 'look_up', arguments: { errand: turn, fact: 'stock' } }] }
        : 'Done';
    }
    const file = { checks: [], memory: false, options: { maxIterations: TURNS + 1 } };
    const sites = await Promise.all(
      ['killed', 'spared'].map((name) => world.openSite(name, { model, file })),
    );
    const [killed, spared] = sites;
    const [first] = await Promise.all(sites.map((site) => site.startWorker()));
    const loop = `for (const end = Date.now() + ${4 * PATIENCE_MS}; Date.now() < end; );`;
    for (let n = 0; n < 20; n++) world.own(spawn(process.execPath, ['-e', loop], { stdio: 'ignore' }));

    const began = Date.now();
    const ids = await Promise.all(
      sites.map(({ perdure, name }) => perdure.start({ agent: name, task: 'Count' })),
    );
    // By then the history is nearly as long as it gets, and all of it must be replayed.
    await vi.waitUntil(() => killed.requests.length >= 140, { timeout: 2 * PATIENCE_MS, interval: 200 });
    await kill(first);
    await killed.startWorker();
    const ended = await Promise.all(ids.map((id) => killed.perdure.wait(id, deadline(2 * PATIENCE_MS))));
    console.log({ turns: TURNS, seconds: Math.round((Date.now() - began) / 1000) });
    expect(ended).toMatchObject(
      ids.map(() => ({ reason: null, answer: 'Done', usage: { toolCalls: TURNS } })),
    );
    const { steps } = await spared.perdure.inspect(ids[1]);
    expect(steps.filter(({ attempts, failedAttempts }) => attempts > 1 || failedAttempts.length > 0)).toEqual(
      [],
    );
    expect(spared.requests).toHaveLength(TURNS + 1);
  },
);
