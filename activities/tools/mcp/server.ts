import { ProtocolError } from '@modelcontextprotocol/client';
import { z } from 'zod';
import { formatDuration } from '../../../src/core/duration.js';
import { explain, messageOf } from '../../../src/core/errors.js';
import { OutcomeUnknown, type Effect } from '../../../src/core/tools.js';
import { neverConnected } from '../lost-connection.js';
import { TimedOut } from '../time-limit.js';
import { isMalformed, isTimeout, type ServerTool, Session, statusOf } from './session.js';
import type { Settings } from './settings.js';

const MOST_PAGES = 100;
const pageSchema = z.object({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });

/** An MCP server. When its connection is lost, the next call opens a new one. */
export class Server {
  private session?: Session;
  private opening?: Promise<Session>;
  private closed = false;

  constructor(readonly settings: Settings) {}

  async listTools(): Promise<unknown[]> {
    const session = await this.live();
    if (!session.hasTools) return [];
    const tools: unknown[] = [];
    let cursor: string | undefined;
    try {
      for (let pages = 0; pages < MOST_PAGES; pages++) {
        const page = pageSchema.safeParse(await session.listPage(cursor));
        if (!page.success) throw new Error(`its tool list is malformed (${explain(page.error)})`);
        tools.push(...page.data.tools);
        cursor = page.data.nextCursor ?? undefined;
        // Revision 2026-07-28 makes the empty string a cursor like any other. Older servers send it on their last page.
        if (cursor === undefined || (cursor === '' && !session.isModern)) return tools;
      }
      throw new Error(`its tool list goes on past ${MOST_PAGES} pages`);
    } catch (error) {
      throw session.unusable(error);
    }
  }

  async call(tool: ServerTool, args: unknown, effect: Effect, signal: AbortSignal): Promise<unknown> {
    // If the server died while idle, find out now: a call that fails midway would have an unknown outcome.
    if (effect === 'unsafe') await (await this.live()).probe();
    for (let attempt = 1; ; attempt++) {
      const session = await this.live();
      try {
        return await session.call(tool, args, signal);
      } catch (error) {
        if (signal.aborted || isTimeout(error)) {
          void session.probe(); // A server that hangs for good is replaced.
          throw signal.reason ?? new TimedOut(`timed out after ${formatDuration(this.settings.timeoutMs)}`);
        }
        if (error instanceof ProtocolError)
          throw new Error(this.settings.hideKeys(`MCP error ${error.code}: ${error.message}`));
        if (isMalformed(error))
          throw new Error(
            this.settings.hideKeys(`the tool ran, but its result is malformed (${messageOf(error)})`),
          );
        const failure = `MCP server "${this.settings.name}" failed during the call: ${session.describe(error)}`;
        const remedy = session.oauthRemedy(error);
        if (remedy) throw new Error(`${failure}. ${remedy}`);
        const turnedAway = Math.floor((statusOf(error) ?? 0) / 100) === 4 || neverConnected(error);
        if (effect === 'unsafe') throw turnedAway ? new Error(failure) : new OutcomeUnknown(failure);
        if (attempt === 2) throw new Error(failure);
        await session.probe();
      }
    }
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.allSettled([this.session?.close(), this.opening]);
    await this.session?.close();
  }

  private async live(): Promise<Session> {
    if (this.opening) return this.opening;
    if (this.session && !this.session.lost) return this.session;
    return (this.opening = this.open().finally(() => (this.opening = undefined)));
  }

  /** The older handshake goes first, since some servers exit at any other first request. */
  private async open(mode: 'legacy' | 'auto' = 'legacy'): Promise<Session> {
    // The old process may hold a port or a lock that the new one needs.
    await this.session?.close();
    if (this.closed) throw new Error(`MCP server "${this.settings.name}" was closed`);
    const session = (this.session = new Session(this.settings, mode));
    try {
      await session.open();
      return session;
    } catch (error) {
      if (mode === 'legacy' && session.refusedHandshake) return this.open('auto');
      throw error;
    }
  }
}
