// CHAOS_SEED fixes the plan of faults. Where each one falls also depends on the machine's timing.
import { spawn } from 'node:child_process';
import { once, setMaxListeners } from 'node:events';
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, inject, test } from 'vitest';
import { STRATEGY_NAMES } from '../../src/core/strategies.js';
import { digest } from '../../src/core/text.js';
import { errand } from '../support/errands/errands.js';
import { NO_VIOLATIONS, readRuns, violations } from './audit.js';
import { attend } from './operator.js';
import { kill, openWorld, promptKey } from './world.js';

const SHORT = inject('short');
const SIZE = SHORT ? { runs: 18, kills: 10, serverEvery: 5 } : { runs: 207, kills: 105, serverEvery: 7 };
const SEED = process.env.CHAOS_SEED ?? '1';
const ROLL_OVER_AT = [1, 30, 60, 2000];
/** Kills take aim at these in turn, since a kill at any time mostly finds a worker waiting. */
const MOMENTS = ['request', 'after pay', 'request', 'before pay', 'after reserve', 'before look_up'];
const AIM_MS = 8000;
/** How long runs get to end after the last fault. */
const PATIENCE_MS = 300_000;

/** A number in [0, 1) that depends on the seed and these names alone. */
const chance = (...names) => parseInt(digest(digest(`${SEED} ${names.join(' ')}`)).slice(8), 16) / 2 ** 32;
const pick = (items, ...names) => items[Math.floor(chance(...names) * items.length)];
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
  return { ...answer, delayMs: 50 + 400 * chance('delay', key) };
}

test(`${SIZE.runs} runs come through ${SIZE.kills} kills, bad replies, pauses and rollovers`, async () => {
  const began = Date.now();
  const world = await openWorld();
  const site = await world.openSite('storm', { reply: unreliably, delayMs: 250, timeout: '3s' });
  const starts = errands(site, SIZE.runs);
  const expected = await undisturbed(world, starts);

  const workers = await Promise.all([site.startWorker(1), site.startWorker(30)]);
  const { signal, after } = deadline();
  const attended = [];
  const open = new Set();
  let killsWithRunsOpen = 0;
  for (let n = 1; n <= SIZE.kills; n++) {
    for (const start of starts.slice(attended.length, Math.ceil((n * SIZE.runs) / SIZE.kills))) {
      open.add(start.id);
      const pauseMs = 1500 * chance('pause', start.id);
      attended.push(attend(site, start, signal, { pauseMs }).then(() => open.delete(start.id)));
    }
    await sleep(500 * chance('wait', n));
    // The run may have just ended.
    await site.perdure.pause(pick([...open], 'paused', n)).catch(() => {});
    const [busy] = await once(site.moments, MOMENTS[n % MOMENTS.length], {
      signal: AbortSignal.timeout(AIM_MS),
    }).catch(() => []);
    if (open.size > 0) killsWithRunsOpen++;
    if (n % SIZE.serverEvery === 0) await world.killServer();
    else {
      const victim = workers.includes(busy) ? workers.indexOf(busy) : pick([0, 1], 'victim', n);
      expect(workers[victim].exitCode, 'a worker ended by itself').toBeNull();
      await kill(workers[victim]);
      workers[victim] = await site.startWorker(pick(ROLL_OVER_AT, 'rollover', n));
    }
  }
  after(PATIENCE_MS);
  await Promise.all(attended);

  const runs = await readRuns(site, starts);
  const steps = runs.flatMap((run) => run.steps);
  const actions = runs.flatMap((run) => run.actions ?? []);
  const attempts = steps.flatMap(({ failedAttempts }) => failedAttempts);
  const faults = {
    serverKills: Math.floor(SIZE.kills / SIZE.serverEvery),
    workerKills: SIZE.kills - Math.floor(SIZE.kills / SIZE.serverEvery),
    killsWithRunsOpen,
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
  const site = await world.openSite('sabotage');
  const start = (id, n, twist?) => ({ id, ...errand(n, 'tool-loop', twist) });
  const starts = [
    start('ended', 1),
    start('stuck', 2),
    start('misled', 3, 'doubt'),
    start('rash', 4, 'doubt'),
    start('echoed', 5),
  ];
  const [ended, stuck, misled, rash, echoed] = starts;
  const [expected] = await Promise.all([undisturbed(world, starts), site.startWorker()]);

  const { perdure } = site;
  const { signal } = deadline(PATIENCE_MS);
  await Promise.all([
    ...[ended, stuck].map(async (one) => perdure.wait(await perdure.start({ ...one, agent: site.name }))),
    attend(site, misled, signal, { settle: () => ({ happened: 'receipt=1' }) }),
    attend(site, rash, signal, { settle: () => ({ retry: true }) }),
    attend(site, echoed, signal),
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
  expect(violations(site, runs, expected)).toEqual({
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
  });
});

test.skipIf(SHORT)('with every core saturated and no kills, nothing times out', async () => {
  const busyMs = 30_000;
  const world = await openWorld();
  // Steps outlast the heartbeat time-outs of 3 and 6 seconds, so only heartbeats keep them alive.
  const reply = (answer, key) => ({ ...answer, delayMs: chance('slow', key) < 0.25 ? 4000 : 0 });
  const site = await world.openSite('busy', { reply, delayMs: 3500 });
  await site.startWorker();
  const loop = `for (const end = Date.now() + ${2 * busyMs}; Date.now() < end; );`;
  const loops = Array.from({ length: 2 * availableParallelism() }, () =>
    world.own(spawn(process.execPath, ['-e', loop], { stdio: 'ignore' })),
  );
  const starts = errands(site, 45);
  const { signal } = deadline(PATIENCE_MS);
  const attended = Promise.all(starts.map((start) => attend(site, start, signal)));
  await sleep(busyMs);
  await Promise.all(loops.map(kill));
  await attended;

  const runs = await readRuns(site, starts);
  const steps = runs.flatMap((run) => run.steps);
  console.log({ runs: runs.length, steps: steps.length, busyLoops: loops.length });
  expect(violations(site, runs, runs)).toEqual(NO_VIOLATIONS);
  expect(steps.filter(({ attempts, failedAttempts }) => attempts > 1 || failedAttempts.length > 0)).toEqual(
    [],
  );
});
