import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPError } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import { ErrorCode, McpError, ResultSchema } from '@modelcontextprotocol/sdk/types.js';
import { LONGEST_TIMER_MS } from '../../../src/core/duration.js';
import { messageOf, UsageError } from '../../../src/core/errors.js';
import { clip } from '../../../src/core/text.js';
import { within } from '../../../src/host/process.js';
import type { Settings } from './settings.js';
import { GroupTransport, HttpTransport } from './transports.js';

/** Long enough for `npx` to fetch a server. One that exits or refuses is reported at once. */
const START_MS = 30_000;
const TIMED_OUT: number = ErrorCode.RequestTimeout;

/** One connection to a server. It never reconnects: `Server` replaces it. */
export class Session {
  /** Why the connection ended. */
  lost?: string;
  private readonly client = new Client({ name: 'perdure', version: '1' });
  private readonly transport: Transport;
  private probing?: Promise<boolean>;

  constructor(private readonly settings: Settings) {
    const { target } = settings;
    const onLost = (cause: string) => void this.close(cause);
    this.transport = 'url' in target ? new HttpTransport(target, onLost) : new GroupTransport(target, onLost);
  }

  async open(): Promise<void> {
    const timeout = Math.max(START_MS, this.settings.timeoutMs);
    try {
      const connected = this.client.connect(this.transport, { timeout: timeout * 2 }).then(() => true);
      if (!(await within(connected, timeout))) throw new Error(`no answer in ${timeout / 1000} s`);
    } catch (error) {
      const fault = this.unusable(error);
      await this.close();
      throw fault;
    }
    // When an HTTP server dies, the SDK only reports a broken stream, and leaves the call waiting.
    this.client.onerror = () => void this.probe();
  }

  get hasTools(): boolean {
    return this.client.getServerCapabilities()?.tools !== undefined;
  }

  /** The result is not validated here: the SDK's strict schemas would let one bad item sink the rest. */
  request(method: string, params: Record<string, unknown>, signal?: AbortSignal): Promise<unknown> {
    // A call's own time limit aborts `signal`. The SDK needs a time-out too, so it gets a longer one.
    const timeout = Math.min(this.settings.timeoutMs + START_MS, LONGEST_TIMER_MS);
    return this.client.request({ method, params }, ResultSchema, { signal, timeout });
  }

  /** Whether the server still answers. Ends the session if not. */
  probe(): Promise<boolean> {
    return (this.probing ??= this.ping().finally(() => (this.probing = undefined)));
  }

  close(cause: string = 'the connection was closed'): Promise<void> {
    this.lost ??= cause;
    return this.transport.close();
  }

  /** One line, free of secrets. */
  describe(error: unknown): string {
    const cause =
      error instanceof Error && error.cause ? ` (${messageOf(error.cause) || 'no connection'})` : '';
    const status = error instanceof StreamableHTTPError ? `HTTP ${error.code}: ` : '';
    const text = this.settings.hideVariables(this.lost ?? `${status}${messageOf(error)}${cause}`);
    return clip(text, 700).replace(/\s+/g, ' ').trim();
  }

  unusable(error: unknown): UsageError {
    const { name, target } = this.settings;
    const denied = error instanceof StreamableHTTPError && (error.code === 401 || error.code === 403);
    const remedy =
      'url' in target
        ? `Check ${denied ? 'its apiKeyEnv or headers' : `that ${target.url.host} serves streamable HTTP at its url`}`
        : 'Check its command, args and env';
    return new UsageError(`MCP server "${name}" cannot be used: ${this.describe(error)}. ${remedy}`);
  }

  private async ping(): Promise<boolean> {
    try {
      if (!this.lost)
        await this.client.ping({ timeout: Math.min(this.settings.timeoutMs, LONGEST_TIMER_MS) });
    } catch (error) {
      const answered = error instanceof McpError ? error.code !== TIMED_OUT : statusOf(error) === 429;
      if (!answered)
        void this.close(error instanceof McpError ? 'it stopped answering' : this.describe(error));
    }
    return !this.lost;
  }
}

export function statusOf(error: unknown): number | undefined {
  return error instanceof StreamableHTTPError ? error.code : undefined;
}
