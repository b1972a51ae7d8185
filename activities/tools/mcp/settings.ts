import type { Env, McpServerConfig } from '../../../src/core/agent-file.js';
import { milliseconds } from '../../../src/core/duration.js';
import { UsageError } from '../../../src/core/errors.js';
import { DEFAULT_TOOL_TIMEOUT_MS } from '../../../src/core/tools.js';
import { SECRET_VARIABLE } from '../../../src/core/memory/scrub.js';
import { childEnv } from '../../../src/host/process.js';

/** Shorter values are not hidden, since they would also match ordinary words. */
const SHORTEST_SECRET = 6;

export interface StdioTarget {
  command: string;
  args: string[];
  cwd: string;
  env: Record<string, string>;
}

export interface HttpTarget {
  url: URL;
  headers: Record<string, string>;
}

/** A server's configuration with its variables filled in. */
export interface Settings {
  name: string;
  target: StdioTarget | HttpTarget;
  timeoutMs: number;
  /** Hides every value that came from the environment. For messages about the connection. */
  hideVariables(text: string): string;
  /** Hides only keys: in a result, a folder or a user name from the environment must stay usable. */
  hideKeys(text: string): string;
}

export function settingsOf(name: string, config: McpServerConfig, dir: string, env: Env): Settings {
  const used = new Set<string>();
  const variable = (key: string): string => {
    used.add(key);
    const value = env[key]?.trim();
    if (value) return value;
    throw new UsageError(`MCP server "${name}" needs the variable ${key}: set it in the environment or .env`);
  };
  const fill = (text: string) => text.replace(/\$\{(\w+)\}/g, (_all, key: string) => variable(key));
  const expand = (values: Record<string, string> = {}) =>
    Object.fromEntries(Object.entries(values).map(([key, value]) => [key, fill(value)]));
  const hide = (text: string, keys: string[]) =>
    keys
      .filter((key) => variable(key).length >= SHORTEST_SECRET)
      .reduce((hidden, key) => hidden.replaceAll(variable(key), `[${key}]`), text);

  const { command, args = [], apiKeyEnv } = config;
  const bearer: Record<string, string> = apiKeyEnv ? { authorization: `Bearer ${variable(apiKeyEnv)}` } : {};
  const inherited = childEnv(env, apiKeyEnv ? [apiKeyEnv] : []);
  const target = command
    ? { command, args, cwd: dir, env: { ...inherited, ...expand(config.env) } }
    : httpTarget(name, new URL(config.url!), bearer, expand(config.headers));
  const keys = [...used].filter((each) => each === apiKeyEnv || SECRET_VARIABLE.test(each));
  return {
    name,
    target,
    timeoutMs: config.timeout ? milliseconds(config.timeout) : DEFAULT_TOOL_TIMEOUT_MS,
    hideVariables: (text) => hide(text, [...used]),
    hideKeys: (text) => hide(text, keys),
  };
}

function httpTarget(name: string, url: URL, ...sources: Record<string, string>[]): HttpTarget {
  if (url.username || url.password) {
    throw new UsageError(`MCP server "${name}" has a login in its url: put it in headers or apiKeyEnv`);
  }
  const headers = new Headers();
  for (const [header, value] of sources.flatMap((source) => Object.entries(source))) {
    try {
      headers.set(header, value);
    } catch {
      throw new UsageError(`MCP server "${name}" has an invalid header ${header}: use one line of ASCII`);
    }
  }
  return { url, headers: Object.fromEntries(headers) };
}
