import { join, resolve } from 'node:path';
import { z } from 'zod';
import type { Env } from '../../core/agent-file.js';
import { UsageError } from '../../core/errors.js';
import { oneLine } from '../../core/text.js';
import { DEFAULT_MODELS, type DefaultModels } from './default-models.js';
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
  defaults: DefaultModels = DEFAULT_MODELS,
): Promise<ModelSource> {
  if (name !== undefined) return namedModel(name, defaults);
  const remembered = await readState(choicePath(env), z.object({ name: z.string() }));
  return remembered?.name === defaults.fallback.name ? defaults.fallback : defaults.preferred;
}

/** Chooses a model and fetches it. If the hub refuses the default, it falls back; a named model never does. */
export async function obtainModel(
  options: LocalModelOptions,
  defaults: DefaultModels = DEFAULT_MODELS,
): Promise<ModelSource> {
  const { preferred, fallback } = defaults;
  const model = await chooseModel(options, defaults);
  try {
    await fetchIfMissing(model, options);
    return model;
  } catch (error) {
    const refused = error instanceof HttpError && REFUSALS.includes(error.status);
    if (!refused || options.name !== undefined || model !== preferred) throw explained(model, error);
    options.onProgress?.({
      label: `The hub refused ${preferred.name} (${error.message}); using ${fallback.name}`,
    });
  }
  await fetchIfMissing(fallback, options).catch((error: unknown) => {
    throw explained(fallback, error);
  });
  await writeState(choicePath(options.env), { name: fallback.name });
  return fallback;
}

function choicePath(env: Env): string {
  return join(modelsDir(env), 'default.json');
}

async function namedModel(name: string, { preferred, fallback }: DefaultModels): Promise<ModelSource> {
  const builtIn = [preferred, fallback].find((model) => model.name === name);
  if (builtIn) return builtIn;
  const [, repository, file] = HUB_NAME.exec(name) ?? [];
  if (repository && file) return hubGguf({ repository, revision: 'main' }, file);
  const path = resolve(name);
  if (await isFile(path)) return { name: modelName(path), path: () => path, fetch: async () => {} };
  throw new UsageError(
    `There is no local model "${oneLine(name, 200)}". Give the path of a GGUF file, ` +
      `hf:OWNER/REPOSITORY/FILE.gguf, ${preferred.name} or ${fallback.name}.`,
  );
}

async function fetchIfMissing(model: ModelSource, options: LocalOptions): Promise<void> {
  if (!(await isFile(model.path(options.env)))) await model.fetch(options);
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
