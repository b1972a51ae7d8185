import { join, resolve } from 'node:path';
import { z } from 'zod';
import type { Env } from '../../core/agent-file.js';
import { UsageError } from '../../core/errors.js';
import { oneLine } from '../../core/text.js';
import { DEFAULT_MODELS } from './default-models.js';
import { HttpError, failureOf } from '../download.js';
import { isFile, readState, writeState } from '../../host/files.js';
import { type ModelSource, hubGguf, modelName, modelsDir } from './model-sources.js';
import type { LocalOptions } from '../progress.js';

const HUB_NAME = /^hf:(\w[\w.-]*\/\w[\w.-]*)\/((?:\w[\w.+-]*\/)*\w[\w.+-]*\.gguf)$/i;
const REFUSALS = [403, 404, 451];

export interface LocalModelOptions extends LocalOptions {
  /** A GGUF file's path, `hf:OWNER/REPOSITORY/FILE.gguf`, or the name of one of the defaults. */
  name?: string;
}

/** The named model, or else the default that this cache remembers. It makes no network request. */
export async function chooseModel(
  { name, env }: LocalModelOptions,
  defaults: readonly ModelSource[] = DEFAULT_MODELS,
): Promise<ModelSource> {
  if (name !== undefined) return namedModel(name, defaults);
  const remembered = await readState(choicePath(env), z.object({ name: z.string() }));
  return defaults.find((model) => model.name === remembered?.name) ?? defaults[0]!;
}

/** Chooses a model and fetches it. A default that the hub refuses gives way to the next; a named model never does. */
export async function obtainModel(
  options: LocalModelOptions,
  defaults: readonly ModelSource[] = DEFAULT_MODELS,
): Promise<ModelSource> {
  const chosen = await chooseModel(options, defaults);
  const fallbacks = options.name === undefined ? defaults.slice(defaults.indexOf(chosen) + 1) : [];
  const model = await firstServed(chosen, fallbacks, options);
  if (model !== chosen) await writeState(choicePath(options.env), { name: model.name });
  return model;
}

async function firstServed(
  model: ModelSource,
  [next, ...rest]: ModelSource[],
  options: LocalOptions,
): Promise<ModelSource> {
  try {
    if (!(await isFile(model.path(options.env)))) await model.fetch(options);
    return model;
  } catch (error) {
    const refused = error instanceof HttpError && REFUSALS.includes(error.status);
    if (!refused || !next) throw explained(model, error);
    options.onProgress?.({ label: `The hub refused ${model.name} (${error.message}); using ${next.name}` });
    return firstServed(next, rest, options);
  }
}

function choicePath(env: Env): string {
  return join(modelsDir(env), 'default.json');
}

async function namedModel(name: string, defaults: readonly ModelSource[]): Promise<ModelSource> {
  const builtIn = defaults.find((model) => model.name === name);
  if (builtIn) return builtIn;
  const [, repository, file] = HUB_NAME.exec(name) ?? [];
  if (repository && file) return hubGguf({ repository, revision: 'main' }, file);
  const path = resolve(name);
  if (await isFile(path)) return { name: modelName(path), path: () => path, fetch: async () => {} };
  throw new UsageError(
    `There is no local model "${oneLine(name, 200)}". Give the path of a GGUF file, ` +
      `hf:OWNER/REPOSITORY/FILE.gguf, or one of ${defaults.map((model) => model.name).join(', ')}.`,
  );
}

function explained(model: ModelSource, error: unknown): UsageError {
  if (error instanceof UsageError) return error;
  const remedy =
    error instanceof HttpError && error.status < 429
      ? 'Check the name, HF_ENDPOINT and HF_TOKEN.'
      : 'Try again, or set OPENAI_BASE_URL to use an endpoint.';
  return new UsageError(`Cannot fetch the local model ${model.name}: ${failureOf(error)}. ${remedy}`, {
    cause: error,
  });
}
