// What all builds share: a home, agent files, and the scripted model and tools of release 1's own tests.
import { mkdtempSync, realpathSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { vi } from 'vitest';
import { env as cleanEnv } from '../../support/harness.js';
import { release1, today } from './builds.js';

const errands = join(release1.root, 'test/support/errands');
const { errand, ERRAND_AGENT, errandModel } = await import(join(errands, 'errands.ts'));
const { errandTools, readEffects, RESULTS } = await import(join(errands, 'tools.mjs'));

export const STRATEGIES = release1.load('src/core/strategies.js').STRATEGY_NAMES;
export const home = realpathSync(mkdtempSync(join(tmpdir(), 'perdure-upgrade-')));
export const env = { ...cleanEnv, PERDURE_HOME: home };
export const until = (condition) => vi.waitUntil(condition, { timeout: 120_000, interval: 100 });

/** By run id, what the endpoint does before it answers, or in place of answering. */
export const hindrances = new Map();
export const model = await today
  .load('src/testing/index.js')
  .startScriptedModel(async (request) => (await hindrances.get(request.model)?.()) ?? errandModel(request));

const log = join(home, 'effects.jsonl');
export const tools = errandTools({ log });
export const effects = () => readEffects(log);
writeFileSync(
  join(home, 'tools.mjs'),
  `import { errandTools } from ${JSON.stringify(join(errands, 'tools.mjs'))};
   export default errandTools(${JSON.stringify({ log })});`,
);

export const agentSource = (name) => ({
  ...ERRAND_AGENT,
  name,
  model: { baseUrl: model.url, name: 'scripted', maxConcurrent: 200 },
  // What one run learned would change the steps of the next.
  memory: name === 'remembers',
  aids: { rankedNotes: true },
});
export const AGENT_FILES = Object.fromEntries(
  ['whole', 'rolling', 'remembers', 'lockstep'].map((name) => {
    const file = join(home, `${name}.json`);
    writeFileSync(file, JSON.stringify({ ...agentSource(name), tools: { modules: ['./tools.mjs'] } }));
    return [name, file];
  }),
);

/** A run asks for a model of its own name, which tells whose request is whose. */
export function errandFor(id, strategy, twist?) {
  const input = { ...errand(STRATEGIES.indexOf(strategy) + 1, strategy, twist), id, model: id };
  // Eight branches run side by side, so the ninth is left for a pause to hold.
  return strategy === 'chain-of-thought' ? { ...input, options: { samples: 9 } } : input;
}

/** Approves and settles until the run ends, is paused or is blocked. */
export async function seeThrough(perdure, id) {
  for (;;) {
    const run = await perdure.wait(id, { signal: AbortSignal.timeout(180_000) });
    const [question] = run.pending;
    if (!question) return run;
    const { kind, step, arguments: args } = question;
    if (kind === 'approval') await perdure.approve(id, { step });
    else await perdure.resolve(id, { step, happened: RESULTS.pay(args) });
  }
}

/** Like `Promise.all` over `map`, eight at a time: release 1 takes a busy worker for a dead one. */
export async function inLanes(items, body) {
  const queue = items.values();
  const lane = async () => {
    for (const item of queue) await body(item);
  };
  const lanes = Array.from({ length: 8 }, lane);
  // A lane that outlived a failure would go on using a closed connection.
  await Promise.allSettled(lanes);
  await Promise.all(lanes);
}
