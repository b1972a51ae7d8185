// Release 2 leaves workspaces, snapshots, pictures, tenants' memory, an export and half a batch in a home, and
// today's build takes that home over. The tests run in order.
import {
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { call, env as cleanEnv, until as within } from '../../support/harness.js';
import { hashOf, picturesIn } from '../../support/pictures.js';
import { SANDBOX_WORKS } from '../../support/sandbox.js';
import { release2, replayFaultOf, today } from './builds.js';
import {
  callsOf,
  CHART,
  comparable,
  filesAtEnd,
  filesHalfway,
  FIRST_COMMAND_STEP,
  FIRST_FILES,
  LARGE_FILE,
  readFiles,
  SCREENSHOT,
  SETUP,
  writeFiles,
} from './coding-job.js';

const until = (condition) => within(condition, 180_000);
const NOTES = {
  everyone: 'Deliveries go by rail',
  acme: 'Deliveries go to dock 4',
  byRun: 'Deliveries need a stamp',
};
const ROWS = ['row-1', 'row-2', 'row-3', 'row-4'];
/** The model calls of a job's first half, and so the index of the call that comes after it. */
const HALFWAY = 3;

describe.each([
  { title: 'in the clear', variables: {} },
  { title: 'under encryption', variables: { PERDURE_ENCRYPTION_KEY: 'ab'.repeat(32) } },
])('$title', ({ variables }) => {
  const top = realpathSync(mkdtempSync(join(tmpdir(), 'perdure-upgrade-')));
  const at = (...names) => join(top, ...names);
  const env = { ...cleanEnv, ...variables, PERDURE_HOME: mkdtempSync(at('home-')) };
  const newFolder = () => mkdtempSync(at('folder-'));

  const ask = call('ask_user', { question: 'Go on?' });
  /** Notes its start outside the workspace, and writes its file only once the test has started today's worker. */
  const slowCommand = (id) =>
    `echo started >> '${at(`${id}.log`)}'; until [ -e '${at('go')}' ] || [ ! -d '${top}' ]; do sleep 0.2; done; echo late > late.txt`;
  const withJob = (id) => [
    call('run_command', { command: slowCommand(id), background: true }),
    ask,
    // A job has the number of the step that started it.
    call('read_job', { job: 2 * (HALFWAY + 1), wait: 600 }),
  ];
  const LATE = { 'late.txt': 'late\n' };

  /**
   * The runs that release 2 leaves open. `pause` holds the calls at which one stops, `more` the files that it has beyond
   * the job's, and `loses` means that its working folder is removed before the upgrade.
   */
  const OPEN = [
    { id: 'paused', agent: 'coder', status: 'paused' },
    { id: 'asking', agent: 'coder', status: 'waiting', pause: [ask], tenant: 'acme', loses: true },
    { id: 'sleeping', agent: 'coder', status: 'running', pause: [call('wait', { duration: '1d' })] },
    {
      id: 'mid-command',
      agent: 'coder',
      status: 'running',
      pause: [call('run_command', { command: slowCommand('mid-command'), timeout: 1200 })],
      more: LATE,
    },
    { id: 'job', agent: 'coder', status: 'waiting', pause: withJob('job'), more: LATE },
    { id: 'rolled-over', agent: 'rolling', status: 'running', tenant: 'acme', loses: true },
    {
      id: 'rolled-over-job',
      agent: 'rolling',
      status: 'waiting',
      pause: withJob('rolled-over-job'),
      more: LATE,
    },
    // Release 2 serves this agent from another home, which makes it another host.
    { id: 'elsewhere', agent: 'moving', status: 'waiting', more: LARGE_FILE },
    ...(SANDBOX_WORKS
      ? [{ id: 'sandboxed', agent: 'sandboxed', status: 'waiting', pause: [ask], loses: true }]
      : []),
  ];
  const FINISHED = { id: 'finished', agent: 'moving', tenant: 'acme', more: LARGE_FILE };
  const FINISHED_FILES = { ...filesAtEnd('finished'), ...LARGE_FILE };

  /** By the name in a task `Job NAME.`, the tool calls that the model makes before it answers. */
  const JOBS = {
    ...Object.fromEntries(
      [...OPEN, FINISHED, { id: 'queued' }].map(({ id, pause }) => [id, callsOf(id, pause)]),
    ),
    ...Object.fromEntries(ROWS.map((row) => [row, [call('write_file', { path: 'row.txt', content: row })]])),
    next: [call('run_command', { command: 'cat used.txt node_modules/tool > next.txt' })],
    remember: [call('memory_remember', { text: NOTES.byRun })],
    recall: [call('memory_recall', { query: 'Deliveries' })],
  };
  const placeOf = ({ messages }) => {
    const nameIn = ({ role, content }) =>
      role === 'user' && /\bJob ([\w-]+)\./.exec(JSON.stringify(content))?.[1];
    const task = messages.findLastIndex(nameIn);
    return {
      job: nameIn(messages[task]),
      turn: messages.slice(task).filter(({ role }) => role === 'tool').length,
    };
  };
  /** By `JOB TURN`, what the endpoint does before it answers, or in place of answering. */
  const hindrances = new Map();
  const wasAsked = (job, turn) => requestsOf(job).some((request) => placeOf(request).turn === turn);
  const requestsOf = (job) => model.requests.filter((request) => placeOf(request).job === job);
  let model, perdure, worker;

  const agentFile = (name) => at(`${name}.json`);
  function writeAgents() {
    const workspace = { from: './project', setup: SETUP };
    const agents = {
      coder: { workspace },
      rolling: { workspace },
      moving: {
        workspace: { ...workspace, from: './large-project' },
        approval: ['edit_file'],
        takeoverAfter: '8s',
      },
      ...(SANDBOX_WORKS && { sandboxed: { workspace: { ...workspace, sandbox: true } } }),
      remembers: { memory: true },
    };
    const common = {
      model: { baseUrl: model.url, name: 'scripted', images: true },
      tools: { files: { write: true }, shell: { background: true }, ask: true, wait: true },
      memory: false,
      store: './store',
    };
    for (const [name, keys] of Object.entries(agents))
      writeFileSync(agentFile(name), JSON.stringify({ name, ...common, ...keys }));
    return Object.keys(agents);
  }
  let agentNames;

  const batchCommand = [
    'batch',
    at('tasks.jsonl'),
    '-a',
    agentFile('coder'),
    '--id',
    'march',
    '--concurrency',
    '1',
  ];
  /** Kills a batch while its third row waits for the model's answer. */
  async function leaveBatch() {
    const rows = ROWS.map((row, index) =>
      JSON.stringify({ ...(index % 2 === 0 && { id: row }), task: `Job ${row}.` }),
    );
    writeFileSync(at('tasks.jsonl'), rows.join('\n'));
    hindrances.set('row-3 1', () => ({ stall: true }));
    const batch = release2.cli(batchCommand, env);
    await Promise.race([until(() => wasAsked('row-3', 1)), batch]).finally(() => batch.kill('SIGKILL'));
    await batch.catch(() => {});
  }

  const startOn = async (build, client, { id, agent, tenant }, more = {}) =>
    client.start({
      agent: await build.load('src/index.js').loadAgent(agentFile(agent), { env }),
      id,
      tenant,
      task: `Job ${id}.`,
      labels: { job: id },
      files: [at('screenshot.png')],
      ...more,
    });

  async function leaveRuns(old) {
    const start = (one, more?) => startOn(release2, old, one, more);
    hindrances.set(`paused ${HALFWAY}`, () => old.pause('paused').then(() => undefined));
    hindrances.set(`rolled-over ${HALFWAY}`, () => ({ stall: true }));
    const stopped = {
      sleeping: async () => (await old.get('sleeping')).wakeAt,
      'mid-command': () => existsSync(at('mid-command.log')),
      'rolled-over': () => wasAsked('rolled-over', HALFWAY),
    };
    await Promise.all([
      ...OPEN.map(async (one) => {
        await start(one);
        await until(stopped[one.id] ?? (async () => (await old.wait(one.id)).status === one.status));
      }),
      (async () => {
        await old.wait(await start(FINISHED));
        await old.approve('finished');
        await old.result('finished');
      })(),
      start({ id: 'remember', agent: 'remembers', tenant: 'acme' }).then((id) => old.result(id)),
    ]);
  }

  beforeAll(async () => {
    model = await today.load('src/testing/index.js').startScriptedModel(async (request) => {
      const { job, turn } = placeOf(request);
      return (await hindrances.get(`${job} ${turn}`)?.()) ?? JOBS[job][turn] ?? `Did ${job}.`;
    });
    agentNames = writeAgents();
    writeFileSync(at('screenshot.png'), SCREENSHOT);
    writeFileSync(at('brief.txt'), 'brief\n');
    writeFiles(at('large-project'), { ...FIRST_FILES, ...LARGE_FILE });
    const git = execa({ cwd: writeFiles(at('project'), FIRST_FILES) });
    await git`git init -q`;
    await git`git add .`;
    await git`git -c user.name=test -c user.email=test@example.com commit -qm first`;

    const old = await release2.load('src/index.js').connect({ env });
    const tuning = {
      rolling: { rollOverAt: 1 },
      moving: { env: { PERDURE_HOME: mkdtempSync(at('other-home-')) } },
    };
    const oldWorker = release2.worker(
      agentNames.map((name) => ({ file: agentFile(name), ...tuning[name] })),
      env,
    );
    try {
      await old.memory('remembers').note(NOTES.everyone);
      await old.memory('remembers', { tenant: 'acme' }).note(NOTES.acme);
      await Promise.race([Promise.all([leaveRuns(old), leaveBatch()]), oldWorker]);
      oldWorker.kill('SIGKILL');
      await oldWorker.catch(() => {});
      await startOn(
        release2,
        old,
        { id: 'queued', agent: 'coder' },
        { files: [at('screenshot.png'), at('brief.txt')] },
      );
      await old.export('finished', { out: at('export') });
    } finally {
      oldWorker.kill('SIGKILL');
      await old.close();
      await release2.cli(['down'], env);
    }
    hindrances.clear();

    const folders = join(env.PERDURE_HOME, 'workspaces');
    const marks = readdirSync(folders, { recursive: true }).filter((path) => path.endsWith('src/new.txt'));
    const owners = new Map(
      marks.map((path) => [readFileSync(join(folders, path), 'utf8'), path.split('/')[0]]),
    );
    for (const { id } of OPEN.filter(({ loses }) => loses))
      rmSync(join(folders, owners.get(`by ${id}\n`)), { recursive: true });
    perdure = await today.load('src/index.js').connect({ env });
  });

  afterAll(async () => {
    worker?.kill('SIGKILL');
    await worker;
    await perdure?.close();
    await today.cli(['down'], env);
    rmSync(top, { recursive: true, force: true });
    await model.close();
  });

  /** Expects these files of a run, and beside them the screenshot that it was given, unless `given` says otherwise. */
  async function expectFiles(id, expected, { step, given = { 'screenshot.png': SCREENSHOT } } = {}) {
    const out = newFolder();
    await perdure.files(id, { out, step });
    expect(readFiles(out), id).toEqual(comparable({ ...expected, ...given }));
    return out;
  }
  /** A patch holds no empty folder. */
  async function expectPatch(patch, expected) {
    const cwd = writeFiles(newFolder(), { ...FIRST_FILES, ...LARGE_FILE });
    await execa({ cwd, input: patch })`git apply`;
    expect({ ...readFiles(cwd), empty: {} }).toEqual(comparable(expected));
  }
  const gc = () => today.cli(['gc', '-a', agentFile('coder'), '--grace', '0s'], env);
  const PICTURES = [SCREENSHOT, CHART].map(hashOf);

  describe("with no worker, and after gc, today's build", () => {
    beforeAll(gc);

    test('finds each run in the state that release 2 left', async () => {
      for (const { id, status, agent, tenant } of [...OPEN, { ...FINISHED, status: 'completed' }]) {
        const run = await perdure.get(id);
        expect([run.status, run.agent, run.tenant, run.task], id).toEqual([
          status,
          agent,
          tenant,
          `Job ${id}.`,
        ]);
        const { events } = await perdure.temporal.workflow.getHandle(id).fetchHistory();
        const { continuedExecutionRunId, input } = events[0].workflowExecutionStartedEventAttributes;
        expect(Boolean(continuedExecutionRunId), id).toBe(agent === 'rolling');
        expect(Buffer.from(input.payloads[0].data).includes(`Job ${id}.`), id).toBe(
          !env.PERDURE_ENCRYPTION_KEY,
        );
      }
    });

    test('lists runs by tenant and by label', async () => {
      const listed = async (filter) => (await perdure.list(filter)).map(({ id }) => id).sort();
      expect(await listed({ tenant: 'acme' })).toEqual(['asking', 'finished', 'remember', 'rolled-over']);
      expect(await listed({ labels: { job: 'paused' } })).toEqual(['paused']);
    });

    test('gives the files of each run, now and at an earlier step', async () => {
      for (const { id, agent } of OPEN)
        await expectFiles(id, { ...filesHalfway(id), ...(agent === 'moving' && LARGE_FILE) });
      await expectFiles('finished', FINISHED_FILES);
      await expectFiles(
        'finished',
        { ...filesHalfway('finished'), ...LARGE_FILE },
        { step: FIRST_COMMAND_STEP },
      );
      const cwd = await expectFiles('rolled-over', FIRST_FILES, { step: 1 });
      expect((await execa({ cwd })`git show HEAD:old.txt`).stdout).toBe('obsolete');
    });

    test('diffs a run, and applies it to the folder that it copied', async () => {
      await expectPatch(await perdure.diff('finished'), FINISHED_FILES);
      await today.cli(['apply', 'finished'], env);
      expect({ ...readFiles(at('large-project')), empty: {} }).toEqual(comparable(FINISHED_FILES));
    });

    test("exports a run with its patch and pictures, anew and over release 2's export", async () => {
      const before = readdirSync(at('export'), { recursive: true });
      for (const out of [at('export'), newFolder()]) {
        expect(await perdure.export('finished', { out })).toMatchObject({
          status: 'completed',
          steps: 11,
          warnings: [],
        });
        expect(readdirSync(out, { recursive: true })).toEqual(expect.arrayContaining(before));
        await expectPatch(readFileSync(join(out, 'changes.patch')), FINISHED_FILES);
        for (const hash of PICTURES)
          expect(hashOf(readFileSync(join(out, `attachments/${hash}.png`)))).toBe(hash);
      }
    });

    test("reads each tenant's memory apart", async () => {
      const notesOf = async (tenant) =>
        (await perdure.memory('remembers', { tenant }).list()).notes.map(({ text }) => text).sort();
      expect(await notesOf(undefined)).toEqual([NOTES.everyone]);
      expect(await notesOf('acme')).toEqual([NOTES.acme, NOTES.byRun]);
      expect(await notesOf('globex')).toEqual([]);
    });
  });

  describe("today's worker", () => {
    let fault;
    beforeAll(() => {
      worker = today.cli(['worker', ...agentNames.map(agentFile)], env, { reject: false, all: true });
      fault = replayFaultOf(worker);
    });

    /** Gives a run whatever it waits for until it ends, and expects an answer and no step that went wrong. */
    async function finish(id, job = id) {
      for (;;) {
        const run = await Promise.race([perdure.wait(id, { signal: AbortSignal.timeout(240_000) }), fault]);
        const [pending] = run.pending;
        if (run.status === 'paused') await perdure.resume(id);
        else if (pending?.kind === 'approval') await perdure.approve(id);
        else if (pending?.kind === 'question') await perdure.answer(id, 'Yes');
        else break;
      }
      const { status, reason, answer, steps, warnings } = await perdure.inspect(id);
      const faults = steps.filter((step) => step.status !== 'ok' || step.warnings?.length);
      expect({ status, reason, answer, faults, warnings }, id).toEqual({
        status: 'completed',
        reason: null,
        answer: `Did ${job}.`,
        faults: [],
        warnings: [],
      });
    }

    test('finishes each open run with the right files and pictures', async () => {
      await perdure.steer('sleeping', 'Wake up.');
      // The slow commands are still at work when this worker first looks at them.
      await finish('paused');
      writeFileSync(at('go'), '');
      const runs = [...OPEN, { id: 'queued', more: { 'brief.txt': 'brief\n' } }];
      await Promise.all(runs.map(({ id }) => finish(id)));
      for (const { id, more } of runs) {
        await expectFiles(id, { ...filesAtEnd(id), ...more });
        expect(picturesIn(requestsOf(id).at(-1)), id).toEqual(PICTURES);
      }
    });

    test('starts no command or job a second time, and repeats only the model call that was cut short', () => {
      for (const { id, more } of OPEN) {
        if (more === LATE) expect(readFileSync(at(`${id}.log`), 'utf8'), id).toBe('started\n');
        expect(requestsOf(id).length, id).toBe(JOBS[id].length + (id === 'rolled-over' ? 2 : 1));
      }
    });

    test("forks a run and continues one, from release 2's files and pictures", async () => {
      await perdure.fork('finished', { id: 'fork', at: FIRST_COMMAND_STEP + 1 });
      const next = { id: 'next', agent: 'moving' };
      await startOn(today, perdure, next, { continue: 'finished', files: [] });
      await Promise.all([finish('fork', 'finished'), finish('next')]);
      await expectFiles('fork', FINISHED_FILES);
      const continued = { ...FINISHED_FILES, 'next.txt': 'installed\ninstalled\n' };
      await expectFiles('next', continued);
      await expectPatch(await perdure.diff('next'), continued);
      for (const job of ['finished', 'next'])
        expect(picturesIn(requestsOf(job).at(-1)), job).toEqual(PICTURES);
    });

    test("shows a tenant's memory to that tenant's runs alone", async () => {
      for (const [tenant, notes] of [
        ['acme', Object.values(NOTES)],
        ['globex', [NOTES.everyone]],
      ]) {
        await finish(await perdure.start({ agent: 'remembers', tenant, task: 'Job recall.' }), 'recall');
        const prompt = JSON.stringify(requestsOf('recall').at(-1).messages);
        expect(
          Object.values(NOTES).filter((note) => prompt.includes(note)),
          tenant,
        ).toEqual(notes);
      }
    });

    test('does the rest of the batch, and nothing twice', async () => {
      const results = JSON.parse((await today.cli([...batchCommand, '--json'], env)).stdout);
      expect(results.map(({ answer }) => answer)).toEqual(ROWS.map((row) => `Did ${row}.`));
      expect(ROWS.map((row) => requestsOf(row).length)).toEqual([2, 2, 3, 2]);
      for (const [index, { id }] of results.entries())
        await expectFiles(id, { ...FIRST_FILES, 'row.txt': ROWS[index] }, { given: {} });
    });

    test("leaves snapshots that mix both builds' packs, which gc and the deletion of their original keep", async () => {
      await perdure.delete('finished');
      await gc();
      await expectFiles('fork', FINISHED_FILES);
      for (const { id, more } of OPEN) await expectFiles(id, { ...filesAtEnd(id), ...more });
    });
  });
});
