import { join } from 'node:path';
import { ApplicationFailure, Context } from '@temporalio/activity';
import { LRUCache } from 'lru-cache';
import type { AgentConfig } from '../../src/core/agent-file.js';
import { messageOf, UsageError } from '../../src/core/errors.js';
import type { RunInput } from '../../src/core/run-input.js';
import type { FaultType } from '../../src/core/steps.js';
import type { TenantStores } from '../../src/core/store.js';
import { clip } from '../../src/core/text.js';
import { fill, REFUSALS } from '../../src/core/wording.js';
import {
  type FirstFiles,
  type Snapshot,
  snapshotOf,
  type StepFiles,
  type WorkspaceConfig,
  type WorkspaceRef,
} from '../../src/core/workspace.js';
import { workspacesDir } from '../../src/host/paths.js';
import { childEnv, runProcess } from '../../src/host/process.js';
import { MissingObject } from '../../src/host/snapshot/packs.js';
import { removeTree } from '../../src/host/snapshot/restore.js';
import { save } from '../../src/host/snapshot/save.js';
import { toBytePath } from '../../src/host/snapshot/tree.js';
import { currentRunId } from '../heartbeat.js';
import type { Environment } from '../tools/environment.js';
import { checkSource, clone, sourceScanner } from './source.js';
import { WorkingFolder } from './working-folder.js';

const SETUP_TIMEOUT_MS = 1_800_000;

/** A step that touches files. */
export interface FileStep<Result> {
  workspace: WorkspaceRef;
  /** The same on every attempt. */
  key: string;
  writes: boolean;
  /** For a step that may not run twice: what a later attempt gives where the first one's result is lost. */
  lost?: Result;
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

/** The folders of the runs that one agent's worker works on. */
export class Workspaces {
  private readonly folders = new LRUCache<string, WorkingFolder>({ max: 200 });
  private readonly config: WorkspaceConfig;

  constructor(
    private readonly agent: AgentConfig,
    private readonly stores: TenantStores,
  ) {
    this.config = agent.durable!;
  }

  /** Gives a new run its first files. */
  create(key: string, input: RunInput, signal: AbortSignal): Promise<Created> {
    const folder = this.folderOf({ key, tenant: input.tenant });
    const { from } = this.config;
    return this.inTurn(folder, signal, async () => {
      await folder.empty();
      if (input.continues) await folder.checkOut(input.continues.head, signal);
      else await this.fill(folder, signal);
      const given = input.given && (await folder.overlay(input.given, signal));
      const base = snapshotOf(await folder.save(signal));
      const fault = await this.setUp(folder, signal);
      if (fault) throw faultOf('blocked', `workspace.setup failed; mend it and resume the run. ${fault}`);
      const start = this.config.setup ? snapshotOf(await folder.save(signal)) : base;
      const first = { base: input.continues?.base ?? base, start, ...(typeof from === 'string' && { from }) };
      return { first, given, environment: this.environmentOf(folder) };
    }).catch((error: unknown) => {
      throw error instanceof UsageError ? error : asBlock(error, signal);
    });
  }

  /** Puts the expected files in place, does the step, and stores what it changed before it gives its result. */
  async work<Result>(step: FileStep<Result>, signal: AbortSignal): Promise<Worked<Result>> {
    const { workspace, key } = step;
    const folder = this.folderOf(workspace);
    const environment = this.environmentOf(folder);
    const ready = (): Promise<string | undefined> =>
      this.ready(folder, workspace.at, signal).catch(blocking(signal));
    if (!step.writes) {
      const notice = await this.inTurn(folder, signal, ready);
      return { result: await step.run(environment), notice };
    }
    return this.inTurn(folder, signal, async () => {
      const stored = async (done: Worked<Result>, only?: string): Promise<Worked<Result>> => {
        await folder.buildOn(workspace.at);
        return { ...done, files: await folder.save(signal, only) };
      };
      if (workspace.again || Context.current().info.attempt > 1) {
        const { step: last, result } = await folder.note();
        if (last === key && result)
          return stored(result as Worked<Result>).catch(blocking(signal, 'unsaved'));
        if (step.lost) return { result: step.lost };
      }
      const notice = await ready();
      await folder.begin(key).catch(blocking(signal));
      const done = { result: await step.run(environment), notice };
      await folder.remark({ result: done });
      return stored(done, step.changed?.(done.result)).catch(blocking(signal, 'unsaved'));
    });
  }

  /** Removes this machine's copy of a run that has ended. */
  async close(key: string): Promise<void> {
    const folder = this.folderOf({ key });
    this.folders.delete(key);
    await folder.turns.add(() => removeTree(toBytePath(folder.dir)));
  }

  private async fill(folder: WorkingFolder, signal: AbortSignal): Promise<void> {
    const { from, maxBytes } = this.config;
    if (typeof from === 'object') return clone(from, folder.path, this.agent, signal);
    if (from === undefined) return;
    await checkSource(this.agent);
    const { snapshot } = await save(sourceScanner(this.agent, from), folder.store, { maxBytes, signal });
    await folder.checkOut(snapshot, signal);
  }

  /** The model may have broken `setup` itself, so on a later host it is told of a failure, and can mend it. */
  private async ready(folder: WorkingFolder, at: Snapshot, signal: AbortSignal): Promise<string | undefined> {
    await folder.checkOut(at, signal);
    if (!this.config.setup || (await folder.note()).setUp) return undefined;
    const fault = await this.setUp(folder, signal);
    // It is run for what snapshots leave out. Whatever else it changed is put back.
    await folder.checkOut(at, signal);
    return fault && fill(REFUSALS.setupFailed, { command: this.config.setup, fault });
  }

  /** Says how it failed, if it did. */
  private async setUp(folder: WorkingFolder, signal: AbortSignal): Promise<string | undefined> {
    if (!this.config.setup) return undefined;
    await folder.begin();
    const env = childEnv(this.agent.env, this.agent.tools.shell?.env);
    const options = { cwd: folder.path, env, timeoutMs: SETUP_TIMEOUT_MS, signal };
    const { returncode, stdout, stderr } = await this.environmentOf(folder).run(this.config.setup, options);
    signal.throwIfAborted();
    await folder.remark({ setUp: true });
    const end = returncode === null ? 'It was stopped after 30 minutes' : `Exit code ${returncode}`;
    return returncode === 0 ? undefined : `${end}: ${clip(`${stdout}\n${stderr}`.trim(), 800)}`;
  }

  private environmentOf({ path, dir }: WorkingFolder): Environment {
    return {
      folder: path,
      // The home may lie in one of the user's repositories, which git would find above a folder that has none.
      run: (command, options) =>
        runProcess(command, { ...options, env: { ...options.env, GIT_CEILING_DIRECTORIES: dir } }),
    };
  }

  private folderOf({ key, tenant }: Pick<WorkspaceRef, 'key' | 'tenant'>): WorkingFolder {
    if (!/^[\w-]+$/.test(key)) throw new UsageError('The key of a run is its first run id');
    const dir = join(workspacesDir(this.agent.env), key);
    const folder =
      this.folders.get(key) ?? new WorkingFolder(dir, currentRunId(), this.config, this.stores.of(tenant));
    this.folders.set(key, folder);
    return folder;
  }

  private inTurn<T>(folder: WorkingFolder, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    return folder.turns.add(() => (signal.throwIfAborted(), work())) as Promise<T>;
  }
}

function faultOf(type: FaultType, message: string, detail?: 'unsaved'): ApplicationFailure {
  return ApplicationFailure.nonRetryable(message, type, ...(detail ? [detail] : []));
}

/** A store that is down or a disk that is full may mend by itself. A lost object or a limit needs a person. */
function asBlock(error: unknown, signal: AbortSignal, detail?: 'unsaved'): unknown {
  if (signal.aborted || error instanceof ApplicationFailure) return error;
  const lasting = error instanceof MissingObject || error instanceof UsageError;
  const full = /ENOSPC|EDQUOT/.test(messageOf(error)) ? 'The disk is full. ' : '';
  const what = `The run's files cannot be ${detail ? 'saved' : 'put in place'}`;
  return faultOf(lasting ? 'blocked' : 'outage', `${what}. ${full}${messageOf(error)}`, detail);
}

/** For a `catch`. `unsaved` tells the workflow that the step has done its work, and must not do it again. */
function blocking(signal: AbortSignal, detail?: 'unsaved'): (error: unknown) => never {
  return (error) => {
    throw asBlock(error, signal, detail);
  };
}
