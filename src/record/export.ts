import { join, resolve } from 'node:path';
import type { Client } from '@temporalio/client';
import { z } from 'zod';
import { messageOf, parseInput } from '../core/errors.js';
import type { Status } from '../core/run.js';
import type { Setup } from '../core/steps.js';
import { type Reading, readHistory } from '../client/history/reader.js';
import { inspectionOf, progressInFlight, runOf } from '../client/history/views.js';
import type { Server } from '../client/server.js';
import { copyCorpus, type Corpus, openCorpus } from './corpus.js';
import { writeFiles } from './files.js';
import { replaceRecord } from './folder.js';
import { FORMAT, metaOf, settingsOf, type Stamp, stampIn } from './meta.js';
import { redaction, UNFILTERED } from './redact.js';

export interface ExportOptions {
  /** A folder that is new, empty, or holds an earlier export of this run. */
  out: string;
  /** Replaces every text with its length and SHA-256, and copies no corpus. */
  redact?: boolean;
  signal?: AbortSignal;
}

export interface Exported {
  id: string;
  /** The folder, as an absolute path. */
  out: string;
  status: Status;
  steps: number;
  /** What the record lacks. */
  warnings: string[];
}

export interface Source {
  temporal: Client;
  server: Server;
}

const optionsSchema = z.strictObject({
  out: z.string().min(1, 'is empty; name a folder'),
  redact: z.boolean().optional(),
  signal: z.instanceof(AbortSignal).optional(),
});

export async function exportRun(source: Source, id: string, given: ExportOptions): Promise<Exported> {
  const options = parseInput(optionsSchema, given, 'Bad export');
  return writeRecord(source, await readHistory(source.temporal, id, { signal: options.signal }), options);
}

export function firstRunIdOf({ described }: Reading): string {
  return described.raw.workflowExecutionInfo?.firstRunId || described.runId;
}

/** Without a `corpus` to copy, it takes the run's snapshot where it can find one. */
export async function writeRecord(
  { temporal, server }: Source,
  reading: Reading,
  { redact = false, signal, ...options }: ExportOptions & { corpus?: Corpus },
): Promise<Exported> {
  const { history, described } = reading;
  const out = resolve(options.out);
  const filter = redact ? redaction(history.setup) : UNFILTERED;
  const inFlight = await progressInFlight(temporal, history, described);
  const run = filter.run(inspectionOf(history, runOf(history, described, server), inFlight));
  const stamp: Stamp = {
    format: FORMAT,
    id: history.id,
    firstRunId: firstRunIdOf(reading),
    redacted: redact,
    missingSteps: missingSteps(reading),
    corpus: null,
  };
  const warnings: string[] = [];
  if (stamp.missingSteps > 0) warnings.push(`Temporal has deleted ${stamp.missingSteps} of the early steps`);

  await replaceRecord(out, stamp, async (staging) => {
    const places = [{ folder: out, firstRunId: stamp.firstRunId }, history.setup?.snapshot];
    const corpus = redact ? undefined : (options.corpus ?? (await findSnapshot(places, warnings)));
    stamp.corpus = corpus ? await copyCorpus(corpus, join(staging, 'corpus')) : null;
    const meta = metaOf(run, stamp, filter.settings(settingsOf(history)));
    const remarks = [...warnings, ...(redact ? ['Each text is replaced by its length and SHA-256'] : [])];
    await writeFiles(staging, { run, meta, log: history.log, filter, remarks }, signal);
  });
  return { id: history.id, out, status: run.status, steps: run.steps.length, warnings };
}

function missingSteps({ history: { log, fork, executions } }: Reading): number {
  const before = Math.max(executions[0]?.steps ?? 0, (fork?.at ?? 1) - 1);
  return before - [...log.entries.keys()].filter((n) => n <= before).length;
}

/** The first of these records that is the run's own, and has its corpus. */
async function findSnapshot(places: Setup['snapshot'][], warnings: string[]): Promise<Corpus | undefined> {
  let lack = places.at(-1) && 'its snapshot is in a record that cannot be reached from here';
  for (const place of places.filter((one) => one !== undefined)) {
    const stamp = await stampIn(place.folder);
    if (!stamp?.corpus || stamp.firstRunId !== place.firstRunId) continue;
    try {
      return await openCorpus(join(place.folder, 'corpus'));
    } catch (error) {
      // Going on would put a record without a corpus in the place of a damaged one.
      if (place === places[0]) throw error;
      lack = messageOf(error);
    }
  }
  if (lack) warnings.push(`The corpus is left out: ${lack}`);
  return undefined;
}
