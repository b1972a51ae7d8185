import { LRUCache } from 'lru-cache';
import type { AgentConfig } from '../../src/core/agent-file.js';
import { messageOf } from '../../src/core/errors.js';
import {
  blocked,
  ModelError,
  ROLES,
  type Completion,
  type ModelInfo,
  type ModelRequest,
  type Role,
} from '../../src/core/model.js';
import { attempt, type Watcher } from './attempt.js';
import { onlyModel, type ListedModel } from './catalog.js';
import { endpointOf, protocolOf, requireKey, settingsFor, type Endpoint, type Settings } from './endpoint.js';
import { limiterFor } from './transport/limiter.js';
import { PROTOCOLS } from './protocols/index.js';
import { isSmall } from '../../src/core/provider.js';
import { tariffFor } from './price.js';
import { probeModel, type Findings } from './probe.js';
import type { Quirk } from './protocols/quirks.js';

const DEFAULT_WINDOW = 128_000;
const OLLAMA_WINDOW = 4096;
const DEFAULT_CONCURRENCY = 64;
const ANTHROPIC_MAX_TOKENS = 8192;

interface ModelHooks {
  /** Starts the local model's server unless it is running. */
  local(
    name: string | undefined,
    parallel: number | undefined,
  ): Promise<{ baseUrl: string; apiKey: string; model: string; contextTokens: number }>;
}

interface RunOptions {
  /** Replaces the main model's name, also for the roles that inherit it. */
  name?: string;
  /** A key for this run, which wins over the environment's. */
  apiKey?: string;
}

interface CallContext extends RunOptions, Watcher {
  /** The call is past the limiter and about to go out. */
  onSent?(): void;
}

/** An agent's models. A role that the agent file does not configure uses the main model. */
export interface Models {
  roles: Role[];
  info(role: Role, options?: RunOptions): Promise<ModelInfo>;
  /** One attempt. Throws a ModelError or the signal's reason. */
  complete(role: Role, request: ModelRequest, context: CallContext): Promise<Completion>;
  /** Imports the SDK ahead of time. During a call, the import could delay heartbeats and cause a retry. */
  warmUp(): Promise<void>;
  /** Tries the role's endpoint with at most two tiny calls. Never starts the local model. */
  probe(role: Role, options: { tools: boolean }): Promise<Findings>;
}

export function createModels(agent: AgentConfig, hooks: ModelHooks): Models {
  const quirks = new LRUCache<string, Set<Quirk>>({ max: 200, memoMethod: () => new Set() });
  const onlyModels = new Map<string, ListedModel>();

  async function locate(settings: Settings, runKey?: string): Promise<ListedModel & { endpoint: Endpoint }> {
    if (settings.provider === 'local') {
      const { baseUrl, apiKey, model, contextTokens } = await hooks
        .local(settings.name, settings.maxConcurrent)
        .catch((error: unknown) => {
          throw blocked(`The local model did not start: ${messageOf(error)}`);
        });
      return { endpoint: endpointOf({ ...settings, baseUrl, apiKey }, {}), name: model, contextTokens };
    }
    const endpoint = endpointOf(settings, agent.env, runKey);
    const name = settings.name ?? endpoint.vendor?.model;
    if (name) return { endpoint, name };
    // The result is cached and not the promise, so that one run's bad key fails no other run.
    const model = onlyModels.get(endpoint.url) ?? (await onlyModel(endpoint));
    onlyModels.set(endpoint.url, model);
    return { endpoint, ...model };
  }

  async function info(role: Role, options: RunOptions = {}): Promise<ModelInfo> {
    const settings = settingsFor(agent, role, options.name);
    const { provider } = settings;
    const { endpoint, name, contextTokens: listed } = await locate(settings, options.apiKey);
    const tariff = await tariffFor(endpoint, name);
    const known = provider === 'ollama' ? OLLAMA_WINDOW : (listed ?? tariff.contextTokens);
    const maxTokens = maxTokensOf(settings);
    return {
      provider,
      name,
      contextTokens: settings.contextTokens ?? known ?? DEFAULT_WINDOW,
      ...(maxTokens && { maxTokens }),
      price: tariff.price,
      small: isSmall(settings, provider),
    };
  }

  async function complete(role: Role, request: ModelRequest, context: CallContext): Promise<Completion> {
    const { signal } = context;
    try {
      const settings = settingsFor(agent, role, context.name);
      const isLocal = settings.provider === 'local';
      // Limits and quirks are kept by address, but the local server's changes when it restarts.
      const place = isLocal ? 'local' : endpointOf(settings, agent.env).url;
      const concurrent = settings.maxConcurrent ?? (isLocal ? 1 : DEFAULT_CONCURRENCY);
      const limits = { concurrent, perMinute: settings.maxPerMinute ?? Infinity };
      const caps = [maxTokensOf(settings), request.maxTokens].filter((cap) => cap !== undefined);
      const maxTokens = caps.length > 0 ? Math.min(...caps) : undefined;
      const temperature = settings.temperature ?? request.temperature;
      return await limiterFor(place).run(limits, signal, async () => {
        const { endpoint, name } = await unlessAborted(locate(settings, context.apiKey), signal);
        requireKey(endpoint);
        context.onSent?.();
        const call = { ...request, maxTokens, temperature, endpoint, model: name };
        return attempt(call, quirks.memo(`${place} ${name}`), context);
      });
    } catch (error) {
      signal.throwIfAborted();
      throw error instanceof ModelError ? error : blocked(`The model call failed: ${messageOf(error)}`);
    }
  }

  async function probe(role: Role, { tools }: { tools: boolean }): Promise<Findings> {
    const settings = settingsFor(agent, role);
    if (settings.provider === 'local') return { errors: [], warnings: [] };
    try {
      const { endpoint, name } = await locate(settings);
      const { signal } = new AbortController();
      const warnings = await probeModel(endpoint, name, tools, (asked) => complete(role, asked, { signal }));
      return { errors: [], warnings };
    } catch (error) {
      return { errors: [messageOf(error)], warnings: [] };
    }
  }

  async function warmUp(): Promise<void> {
    await PROTOCOLS[protocolOf(settingsFor(agent, 'main'))].load();
    // Node loads its fetch classes and web streams at their first use.
    await new Response('').text();
  }

  const roles = [...new Set([...ROLES, ...(Object.keys(agent.roles) as Role[])])].filter(
    (role) => role === 'main' || agent.roles[role],
  );
  return { roles, info, complete, warmUp, probe };
}

/** Anthropic's protocol has no request without a cap. */
function maxTokensOf({ provider, maxTokens, contextTokens = Infinity }: Settings): number | undefined {
  if (maxTokens || provider !== 'anthropic') return maxTokens;
  return Math.min(ANTHROPIC_MAX_TOKENS, Math.floor(contextTokens / 4));
}

/** Stops waiting for work that others share, such as a download, without stopping the work. */
function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort, { once: true });
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}
