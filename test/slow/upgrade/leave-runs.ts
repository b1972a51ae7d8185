// Takes runs of an earlier release into every state that an upgrade may find them in.
import { setTimeout as sleep } from 'node:timers/promises';
import { latch } from '../../support/harness.js';
import {
  AGENT_FILES,
  agentSource,
  env,
  errandFor,
  hindrances,
  home,
  inLanes,
  seeThrough,
  STRATEGIES,
  tools,
  until,
} from './world.js';

const WITHOUT_TOOLS = ['chain-of-thought', 'tree-of-thoughts'];
/** Guidance would lead the script to other steps in some strategies. */
const STEERED = 'tool-loop';
export const GUIDANCE = 'Be brief.';

/** Lets a run's first calls through, and hinders the rest. Returns whether any has been hindered. */
function hinder(id, free, hindrance) {
  let asked = 0;
  hindrances.set(id, () => (++asked > free ? hindrance() : undefined));
  return () => asked > free;
}
const stall = () => ({ stall: true });

/** Each state has the status that it leaves, and a way there. */
const STATES = {
  finished: ['completed', async (perdure, input) => seeThrough(perdure, await perdure.start(input))],
  killed: [
    'running',
    async (perdure, input) => {
      const stalled = hinder(input.id, 2, stall);
      await perdure.start(input);
      await until(stalled);
    },
  ],
  paused: [
    'paused',
    async (perdure, input) => {
      const { id, strategy } = input;
      const { opened, open } = latch();
      const reached = hinder(id, strategy === 'chain-of-thought' ? 0 : 1, () => opened);
      await perdure.start(input);
      await until(reached);
      if (strategy === STEERED) await perdure.steer(id, GUIDANCE);
      await perdure.pause(id);
      open();
      await perdure.wait(input.id);
    },
  ],
  budget: [
    'paused',
    async (perdure, input) => perdure.wait(await perdure.start({ ...input, budget: { modelCalls: 2 } })),
  ],
  blocked: [
    'blocked',
    async (perdure, input) => {
      hinder(input.id, 2, () => ({ status: 401 }));
      await perdure.wait(await perdure.start(input));
    },
  ],
  approval: ['waiting', async (perdure, input) => perdure.wait(await perdure.start(input))],
  unknown: [
    'waiting',
    async (perdure, input) => {
      await perdure.wait(await perdure.start(input));
      await perdure.approve(input.id);
      await perdure.wait(input.id);
    },
  ],
  forked: [
    'running',
    async (perdure, { id, strategy }) => {
      const stalled = hinder(id, 0, stall);
      const steer = strategy === STEERED ? GUIDANCE : undefined;
      await perdure.fork(`${strategy}.finished`, { id, model: id, at: 5, steer });
      await until(stalled);
    },
  ],
};

/** `twin` is the run that the release took undisturbed through the same steps. */
const caseOf = (strategy, state, agent, more = {}) => ({
  id: `${strategy}.${state}`,
  twin: `${strategy}.finished`,
  status: STATES[state]?.[0] ?? 'running',
  strategy,
  state,
  agent,
  ...more,
});
const each = (strategies, ...rest) => strategies.map((strategy) => caseOf(strategy, ...rest));
const withTools = STRATEGIES.filter((strategy) => !WITHOUT_TOOLS.includes(strategy));
const skill = { twin: 'skill.finished', twist: 'skill' };

// The agent `rolling` continues as new after every step, so its runs go on from a checkpoint. The others replay.
const FINISHED = [
  ...each(STRATEGIES, 'finished', 'whole'),
  caseOf('tool-loop', 'finished', 'whole', { ...skill, id: 'skill.finished' }),
];
const STANDING = [
  ...each(STRATEGIES, 'paused', 'whole'),
  ...each(STRATEGIES, 'budget', 'whole'),
  ...each(STRATEGIES, 'blocked', 'whole'),
  ...each(withTools, 'approval', 'rolling'),
  ...each(withTools, 'unknown', 'whole', { twist: 'doubt' }),
  caseOf('tool-loop', 'approval', 'rolling', { ...skill, id: 'skill.approval' }),
  caseOf('tool-loop', 'approval', 'remembers', { id: 'memory.approval' }),
];
const IN_FLIGHT = [...each(STRATEGIES, 'forked', 'whole'), ...each(STRATEGIES, 'killed', 'rolling')];

/**
 * `free` model calls go through unheld. The critic's third puts one branch a step ahead, so that a tool's
 * result and a model's arrive together. A run that has few steps starts in a later round, to stay open.
 */
const ROUNDS = 4;
const IN_LOCKSTEP = [
  caseOf('critic', 'batched', 'lockstep', { free: 2 }),
  caseOf('critic', 'batched', 'lockstep', { free: 3, id: 'critic.staggered' }),
  caseOf('critic', 'batched', 'lockstep', { free: 3, id: 'critic.staggered-in-order', inOrder: true }),
  caseOf('tree-of-thoughts', 'batched', 'lockstep'),
  caseOf('tool-loop', 'batched', 'lockstep', { free: 1, firstRound: 1 }),
  caseOf('chain-of-thought', 'batched', 'lockstep', { firstRound: 2 }),
];

export const CASES = [...FINISHED, ...STANDING, ...IN_FLIGHT, ...IN_LOCKSTEP];

const inputOf = ({ id, strategy, twist, agent }) => ({ ...errandFor(id, strategy, twist), agent });

/**
 * Holds every step in flight, and lets them end, last first, while their worker shuts down. The next worker
 * then gets all of a run's results in one workflow task.
 */
async function leaveInLockstep(release, perdure) {
  const { startWorker } = release.load('src/worker/index.js');
  const agent = await release.load('src/index.js').loadAgent(agentSource('lockstep'), { cwd: home, env });
  const held = [];
  const hold = (inOrder?) => new Promise((letGo) => (inOrder ? held.unshift(letGo) : held.push(letGo)));
  const heldTools = tools.map((tool) => ({
    ...tool,
    run: (...args) => hold().then(() => tool.run(...args)),
  }));
  const started = [];

  async function allAreHeld() {
    const count = held.length;
    const runs = await Promise.all(started.map((id) => perdure.temporal.workflow.getHandle(id).describe()));
    const inFlight = runs.map(({ raw }) => (raw.pendingWorkflowTask ? 0 : raw.pendingActivities.length));
    return !inFlight.includes(0) && inFlight.reduce((a, b) => a + b) <= count;
  }

  for (let round = 0; round < ROUNDS; round++) {
    for (const one of IN_LOCKSTEP.filter(({ firstRound = 0 }) => firstRound === round)) {
      hinder(one.id, one.free ?? 0, () => hold(one.inOrder));
      started.push(await perdure.start(inputOf(one)));
    }
    const worker = await startWorker(perdure, { agents: [agent], tools: heldTools });
    await until(allAreHeld);
    const stopped = worker.stop();
    // The SDK does not tell when its last poll for a workflow task has ended.
    await sleep(500);
    while (held.length > 0) {
      held.pop()();
      await sleep(20);
    }
    await stopped;
  }
}

export async function leaveRuns(release, perdure) {
  const { whole, rolling, remembers } = AGENT_FILES;
  const worker = release.worker(
    [{ file: whole }, { file: rolling, rollOverAt: 1 }, { file: remembers }],
    env,
  );
  const leaveAll = async () => {
    await leaveInLockstep(release, perdure);
    for (const cases of [FINISHED, STANDING, IN_FLIGHT])
      await inLanes(cases, (one) => STATES[one.state][1](perdure, inputOf(one)));
  };
  try {
    await Promise.race([leaveAll(), worker]);
  } finally {
    worker.kill('SIGKILL');
    await worker.catch(() => {});
    hindrances.clear();
  }
}
