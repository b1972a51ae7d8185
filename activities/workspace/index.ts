import { join } from 'node:path';
import { Context } from '@temporalio/activity';
import { LRUCache } from 'lru-cache';
import type { AgentConfig } from '../../src/core/agent-file.js';
import { UsageError } from '../../src/core/errors.js';
import { firstClaim, type HostClaim, type HostedStep } from '../../src/core/host.js';
import type { RunInput } from '../../src/core/run-input.js';
import type { TenantStores } from '../../src/core/store.js';
import { clip } from '../../src/core/text.js';
import { fill, REFUSALS } from '../../src/core/wording.js';
import {
  type FirstFiles,
  snapshotOf,
  type StepFiles,
  type WorkspaceConfig,
  type WorkspaceRef,
} from '../../src/core/workspace.js';
import type { FolderNote } from '../../src/host/folder-note.js';
import { workspacesDir } from '../../src/host/paths.js';
import { absolutePath, childEnv, runProcess } from '../../src/host/process.js';
import { save } from '../../src/host/snapshot/save.js';
import type { CommandHost } from '../commands/host.js';
import type { RunCommands } from '../commands/run-commands.js';
import { currentRunId } from '../heartbeat.js';
import { type Environment, supervisedEnvironment } from '../tools/environment.js';
import { destinationOf } from './destination.js';
import { asBlock, blocking, faultOf } from './faults.js';
import { checkSource, clone, sourceScanner } from './source.js';
import { WorkingFolder } from './working-folder.js';

const SETUP_TIMEOUT_MS = 1_800_000;
/** Run as a command, so that in the sandbox no link can lead it outside. */
const MAKE_READABLE = 'chmod -R u+rX .';

/** A step that touches files. */
export interface FileStep<Result> extends HostedStep {
  step: number;
  workspace: WorkspaceRef;
  /** The same on every attempt. */
  key: string;
  writes: boolean;
  /**
   * What a later attempt gives where an earlier one's result is lost, or undefined to do the step again.
   * `putBack` says whether the files go back to what they were before it.
   */
  lost?(putBack: boolean): Result | undefined;
  run(environment: Environment): Promise<Result>;
  /** The one path that the step changed, if it knows. */
  changed?(result: Result): string | undefined;
}

export interface Worked<Result> {
  result: Result;
  files?: StepFiles;
  /** What the model should know of the folder. */
  notice?: string;
}

export interface Created {
  first: FirstFiles;
  /** The names of the files that came with the task. */
  given?: string[];
  environment: Environment;
}

/** A run's files and commands on this host. */
interface Stay {
  folder: WorkingFolder;
  commands: RunCommands;
  epoch: number;
}

/** The folders of the runs that one agent's worker works on. */
export class Workspaces {
  private readonly folders = new LRUCache<string, WorkingFolder>({ max: 200 });
  private readonly config: WorkspaceConfig;

  constructor(
    private readonly agent: AgentConfig,
    private readonly stores: TenantStores,
    private readonly host: CommandHost,
  ) {
    this.config = agent.durable!;
  }

  /** Gives a new run its first files. */
  create(key: string, input: RunInput, signal: AbortSignal): Promise<Created> {
    const folder = this.folderOf({ key, tenant: input.tenant });
    const { from } = this.config;
    return this.inTurn(folder, signal, async () => {
      const stay = await this.stayOf(folder, firstClaim(key, this.host.id));
      await folder.empty();
      await folder.remark({ epoch: stay.epoch });
      if (input.continues) await folder.checkOut(input.continues.head, signal);
      else await this.fill(folder, signal);
      const given = input.given && (await folder.overlay(input.given, signal));
      const base = snapshotOf(await folder.save(signal));
      const fault = await this.setUp(stay, signal);
      if (fault) throw faultOf('blocked', `workspace.setup failed; mend it and resume the run. ${fault}`);
      const start = this.config.setup ? snapshotOf(await this.save(stay, signal)) : base;
      const first = { base: input.continues?.base ?? base, start, ...(typeof from === 'string' && { from }) };
      const destination = await destinationOf(this.agent, input, given, folder.store);
      const run: Environment['run'] = async (command, options) =>
        runProcess(command, await stay.commands.confine(options, { keepNetwork: false }));
      return { first: { ...first, destination }, given, environment: { folder: folder.path, run } };
    }).catch((error: unknown) => {
      throw error instanceof UsageError ? error : asBlock(error, signal);
    });
  }

  /** Puts the expected files in place, does the step, and stores what it changed before it gives its result. */
  async work<Result>(step: FileStep<Result>, signal: AbortSignal): Promise<Worked<Result>> {
    const { workspace, key } = step;
    const retried = workspace.again ?? step.resumed ?? Context.current().info.attempt > 1;
    const folder = this.folderOf(workspace);
    const stay = await this.stayOf(folder, step.host!).catch(
      blocking(signal, retried ? 'unsaved' : undefined),
    );
    const { commands } = stay;
    const environment = supervisedEnvironment(folder.path, commands, step.step);
    const ready = (): Promise<string | undefined> =>
      this.ready(stay, workspace, signal).catch(blocking(signal));
    if (!step.writes) {
      const notice = await this.inTurn(folder, signal, ready);
      return { result: await step.run(environment), notice };
    }
    const stored = (done: Worked<Result>, only?: string): Promise<Worked<Result>> =>
      this.store(stay, workspace, signal, only).then(
        (files) => ({ ...done, files }),
        blocking(signal, 'unsaved'),
      );
    return this.inTurn(folder, signal, async () => {
      const note = await folder.note();
      const begun = note.step === key && note.epoch === stay.epoch;
      if (retried && begun && note.result) return stored(note.result as Worked<Result>);
      let notice: string | undefined;
      // A command that has outlived its worker is waited for again, in the folder as it stands.
      if (!(begun && (await commands.holds(step.step)))) {
        const kept = begun && (await hasJobWrites(note, commands));
        const lost = retried ? step.lost?.(!kept) : undefined;
        if (lost) return kept ? stored({ result: lost }) : { result: lost };
        notice = await ready();
        await folder.begin(key).catch(blocking(signal));
      }
      const done = { result: await step.run(environment), notice };
      await folder.remark({ result: done });
      return stored(done, step.changed?.(done.result));
    });
  }

  /** Ends the commands of a run that has ended, and removes this machine's copy of its files. */
  async close(claim: HostClaim): Promise<void> {
    const folder = this.folderOf(claim);
    // A cancelled run's step may still be at work, and holds the turn for as long as its command runs.
    await this.host.endCommands(claim.key);
    await folder.turns.add(() => this.host.release(claim.key));
    this.folders.delete(claim.key);
  }

  private async fill(folder: WorkingFolder, signal: AbortSignal): Promise<void> {
    const { from, maxBytes } = this.config;
    if (typeof from === 'object') return clone(from, folder.path, this.agent, signal);
    if (from === undefined) return;
    await checkSource(this.agent);
    const { snapshot } = await save(sourceScanner(this.agent, from), folder.store, { maxBytes, signal });
    await folder.checkOut(snapshot, signal);
  }

  /** Makes the folder hold the files that a step must find, and says what the model should know of that. */
  private async ready(stay: Stay, ref: WorkspaceRef, signal: AbortSignal): Promise<string | undefined> {
    const { folder, commands, epoch } = stay;
    const { at, resets } = ref;
    const note = await folder.note();
    // Writing steps take turns, so the command of any other one has been given up, and must write no more.
    await commands.drop('steps');
    if (note.epoch !== epoch || note.resets !== resets) {
      await commands.drop('jobs');
      // What snapshots leave out may be stale from an earlier stay.
      await (note.epoch === epoch ? folder.begin() : folder.empty());
      await folder.remark({ epoch, resets, jobs: undefined });
    } else if (await hasJobWrites(note, commands)) return undefined;

    await folder.checkOut(at, signal);
    if (!this.config.setup || (await folder.note()).setUp) return undefined;
    const fault = await this.setUp(stay, signal);
    // It is run for what snapshots leave out. Whatever else it changed is put back.
    await folder.checkOut(at, signal);
    // The model may have broken `setup` itself, so it is told of a failure, and can mend it.
    return fault && fill(REFUSALS.setupFailed, { command: this.config.setup, fault });
  }

  private async store(
    stay: Stay,
    { at }: WorkspaceRef,
    signal: AbortSignal,
    only: string | undefined,
  ): Promise<StepFiles> {
    const { folder, commands } = stay;
    const scanAll = await hasJobWrites(await folder.note(), commands);
    // Listed before the scan, which may miss the last writes of a job that ends meanwhile.
    const jobs = await commands.liveJobs();
    await folder.buildOn(at);
    return this.save(stay, signal, { only: scanAll ? undefined : only, jobs });
  }

  /** A command may leave a file that its owner can't read, which would fail every save. */
  private async save(
    { folder, commands }: Stay,
    signal: AbortSignal,
    options?: Parameters<WorkingFolder['save']>[1],
  ): Promise<StepFiles> {
    try {
      return await folder.save(signal, options);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EACCES') throw error;
      const env = childEnv(this.agent.env);
      // With "." on the PATH, a file in the workspace could pose as `chmod`.
      env.PATH = absolutePath(env.PATH);
      const given = { cwd: folder.path, env, timeoutMs: SETUP_TIMEOUT_MS, signal };
      await runProcess(MAKE_READABLE, await commands.confine(given, { keepNetwork: false }));
      return folder.save(signal, options);
    }
  }

  /** Says how it failed, if it did. It has the network, and no supervisor, since it is simply run again. */
  private async setUp({ folder, commands }: Stay, signal: AbortSignal): Promise<string | undefined> {
    if (!this.config.setup) return undefined;
    await folder.begin();
    const env = childEnv(this.agent.env, this.agent.tools.shell?.env);
    const given = { cwd: folder.path, env, timeoutMs: SETUP_TIMEOUT_MS, signal };
    const options = await commands.confine(given, { keepNetwork: true });
    const { returncode, stdout, stderr } = await runProcess(this.config.setup, options);
    signal.throwIfAborted();
    await folder.remark({ setUp: true });
    const end = returncode === null ? 'It was stopped after 30 minutes' : `Exit code ${returncode}`;
    return returncode === 0 ? undefined : `${end}: ${clip(`${stdout}\n${stderr}`.trim(), 800)}`;
  }

  private async stayOf(folder: WorkingFolder, claim: HostClaim): Promise<Stay> {
    // The home may lie in one of the user's repositories, which git would find above a folder that has none.
    const env = { GIT_CEILING_DIRECTORIES: folder.dir };
    const commands = await this.host.commandsOf(currentRunId(), claim, folder.path, env);
    return { folder, commands, epoch: claim.epoch };
  }

  private folderOf({ key, tenant }: Pick<WorkspaceRef, 'key' | 'tenant'>): WorkingFolder {
    if (!/^[\w-]+$/.test(key)) throw new UsageError('The key of a run is its first run id');
    const dir = join(workspacesDir(this.agent.env), key);
    const folder =
      this.folders.get(key) ??
      new WorkingFolder(dir, currentRunId(), this.config, this.stores.of(tenant, { run: currentRunId() }));
    this.folders.set(key, folder);
    return folder;
  }

  private inTurn<T>(folder: WorkingFolder, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    return folder.turns.add(() => (signal.throwIfAborted(), work())) as Promise<T>;
  }
}

/** Whether the folder may hold a job's writes that no snapshot has. Those of a job that was lost don't count. */
async function hasJobWrites({ jobs = [] }: FolderNote, commands: RunCommands): Promise<boolean> {
  const held = await Promise.all(jobs.map((job) => commands.holds(job)));
  return held.includes(true) || (await commands.liveJobs()).length > 0;
}
