import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import PQueue from 'p-queue';
import type { Store } from '../../src/core/store.js';
import type { Snapshot, StepFiles, WorkspaceConfig } from '../../src/core/workspace.js';
import { type FolderNote, readFolderNote, writeFolderNote } from '../../src/host/folder-note.js';
import { PackReader, type StoredTree } from '../../src/host/snapshot/packs.js';
import { removeTree, restore } from '../../src/host/snapshot/restore.js';
import { save } from '../../src/host/snapshot/save.js';
import { Scanner, skipping } from '../../src/host/snapshot/scan.js';
import {
  changedFiles,
  changeOf,
  type FolderEntry,
  toBytePath,
  toText,
} from '../../src/host/snapshot/tree.js';

const LISTED_CHANGES = 50;

/** This machine's copy of one run's files. It is only a cache: the store and the history say what it must hold. */
export class WorkingFolder {
  /** Where the files lie. */
  readonly path: string;
  /** An attempt that Temporal gave up on may still be at work here. */
  readonly turns: PQueue = new PQueue({ concurrency: 1 });
  private readonly scanner: Scanner;
  private tree: StoredTree | undefined;
  /** The scanner's last look found `tree`, and no restore has come since. */
  private scanned = false;
  /** What this process last noted. Another one on this machine may have used the folder since. */
  private noted: FolderNote | undefined;

  constructor(
    /** Holds the files, and beside them what this machine knows of the run. */
    readonly dir: string,
    private readonly run: string,
    private readonly config: WorkspaceConfig,
    readonly store: Store,
  ) {
    this.path = join(dir, 'files');
    this.scanner = new Scanner(this.path, skipping(config.exclude));
  }

  /** The note on disk. Where the disk had no room for the end of this process's own, that one. */
  async note(): Promise<FolderNote> {
    const note = await readFolderNote(this.dir);
    if (note && note.turn === this.noted?.turn) return this.noted;
    // After a power cut the note may say more than the files do, so another process's `at` is not trusted.
    return { run: this.run, turn: '', ...note, at: undefined };
  }

  /** Says on disk that the files are about to change, so that whoever comes after a crash looks at them again. */
  async begin(step?: string): Promise<void> {
    await mkdir(this.path, { recursive: true, mode: 0o700 });
    const { setUp, epoch, resets, jobs } = await this.note();
    const note = { run: this.run, turn: crypto.randomUUID(), setUp, epoch, resets, jobs, step };
    await writeFolderNote(this.dir, note);
    this.noted = note;
  }

  /** Adds to the note of this turn. Losing that costs only time, so a full disk is no error here. */
  async remark(facts: Partial<FolderNote>): Promise<void> {
    this.noted = { ...(await this.note()), ...facts };
    await writeFolderNote(this.dir, this.noted).catch(() => {});
  }

  /** Makes the folder hold a snapshot, by changing what differs. */
  async checkOut(snapshot: Snapshot, signal: AbortSignal): Promise<void> {
    if ((await this.note()).at === snapshot.pack && this.tree?.snapshot.pack === snapshot.pack) return;
    const packs = new PackReader(this.store);
    const tree = await this.buildOn(snapshot, packs);
    await this.begin();
    const present = await this.scanner.scan({ signal }).catch(() => (signal.throwIfAborted(), this.empty()));
    this.scanned = present?.hash === snapshot.root;
    await restore(this.path, present, tree, packs, signal);
    await this.remark({ at: snapshot.pack });
  }

  /** Lays a snapshot over the files, and gives the names at its top. */
  async overlay(snapshot: Snapshot, signal: AbortSignal): Promise<string[]> {
    const packs = new PackReader(this.store);
    const tree = await packs.load(snapshot);
    await this.begin();
    await restore(this.path, undefined, tree, packs, signal);
    return [...tree.top.entries.keys()].map(toText);
  }

  /** Takes a snapshot as the parent of the next one, and leaves the files as they are. */
  async buildOn(snapshot: Snapshot, packs: PackReader = new PackReader(this.store)): Promise<StoredTree> {
    if (this.tree?.snapshot.pack === snapshot.pack) return this.tree;
    this.scanned = false;
    return (this.tree = await packs.load(snapshot));
  }

  /** Stores the files as they are now. `only` is the one path that can have changed since `checkOut`, and `jobs` are those that may change more. */
  async save(
    signal: AbortSignal,
    { only, jobs }: { only?: string; jobs?: number[] } = {},
  ): Promise<StepFiles> {
    const { tree: parent, scanned, config } = this;
    this.scanned = false;
    const options = { parent, only: scanned ? only : undefined, maxBytes: config.maxBytes, signal };
    const { snapshot, top } = (this.tree = await save(this.scanner, this.store, options));
    this.scanned = true;
    // A job goes on writing, so the next restore must look at the files again.
    await this.remark({ at: jobs?.length ? undefined : snapshot.pack, jobs });
    return { ...snapshot, ...changesOf(parent?.top, top) };
  }

  /** Removes the files, with those that no snapshot holds. */
  async empty(): Promise<undefined> {
    await this.begin();
    await this.remark({ setUp: undefined });
    await removeTree(toBytePath(this.path));
    await mkdir(this.path, { mode: 0o700 });
    return undefined;
  }
}

function changesOf(before: FolderEntry | undefined, after: FolderEntry): Pick<StepFiles, 'changes' | 'more'> {
  const all = changedFiles(before, after);
  const changes = all.slice(0, LISTED_CHANGES).map(changeOf);
  return {
    ...(all.length > 0 && { changes }),
    ...(all.length > changes.length && { more: all.length - changes.length }),
  };
}
