import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ReadBuffer, serializeMessage } from '@modelcontextprotocol/sdk/shared/stdio.js';
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import { endGroup, startGroup, within } from '../../../src/host/process.js';
import type { HttpTarget, StdioTarget } from './settings.js';

const MESSAGE_MEGABYTES = 10;
const MESSAGE_BYTES = MESSAGE_MEGABYTES * 2 ** 20;
const TOO_LARGE = `it sent a message over ${MESSAGE_MEGABYTES} MB`;
const STDERR_KEPT = 4000;
const FAREWELL_MS = 1000;

type OnLost = (cause: string) => void;

/** The SDK's stdio transport ends only its direct child, which leaves the server behind `npx` running. */
export class GroupTransport implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  private child?: Promise<ChildProcessWithoutNullStreams>;
  private exited: Promise<unknown> = Promise.resolve();
  private ending?: Promise<void>;
  private readonly buffer = new ReadBuffer({ maxBufferSize: MESSAGE_BYTES });

  constructor(
    private readonly target: StdioTarget,
    private readonly onLost: OnLost,
  ) {}

  async start(): Promise<void> {
    const { command, args } = this.target;
    this.child = startGroup('exec "$@" 3>&-', [command, ...args], this.target);
    const child = await this.child;
    let stderr = '';
    child.stderr
      .setEncoding('utf8')
      .on('data', (text: string) => (stderr = (stderr + text).slice(-STDERR_KEPT)));
    child.stdout.on('data', (chunk: Buffer) => this.receive(chunk));
    this.exited = once(child, 'exit').then(async () => {
      await endGroup(child);
      const how = child.signalCode ? `was killed by ${child.signalCode}` : `exited with ${child.exitCode}`;
      this.onLost(`${command} ${how}${stderr.trim() && `: ${stderr.trim()}`}`);
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    (await this.child)?.stdin.write(serializeMessage(message));
  }

  close(): Promise<void> {
    return (this.ending ??= this.end());
  }

  private async end(): Promise<void> {
    const child = await this.child?.catch(() => undefined);
    if (child) {
      child.stdin.end();
      await within(this.exited, FAREWELL_MS);
      if (child.exitCode === null && child.signalCode === null) await endGroup(child);
      await this.exited;
    }
    this.onclose?.();
  }

  private receive(chunk: Buffer): void {
    if (this.ending) return;
    try {
      this.buffer.append(chunk);
    } catch {
      return this.onLost(TOO_LARGE);
    }
    for (;;) {
      try {
        const message = this.buffer.readMessage();
        if (!message) return;
        this.onmessage?.(message);
      } catch {
        // Servers print banners and logs among their messages.
      }
    }
  }
}

/** Adds a size limit on replies, and tells the server when the session is over. */
export class HttpTransport extends StreamableHTTPClientTransport {
  private ending?: Promise<void>;

  constructor({ url, headers }: HttpTarget, onLost: OnLost) {
    super(url, {
      requestInit: { headers },
      async fetch(address, init) {
        const response = await fetch(address, init);
        return init?.method === 'POST' ? limited(response, onLost) : response;
      },
    });
  }

  override close(): Promise<void> {
    return (this.ending ??= within(Promise.allSettled([this.terminateSession()]), FAREWELL_MS).then(() =>
      super.close(),
    ));
  }
}

function limited(response: Response, onLost: OnLost): Response {
  let size = 0;
  const meter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, stream) {
      size += chunk.length;
      if (size <= MESSAGE_BYTES) return stream.enqueue(chunk);
      onLost(TOO_LARGE);
      stream.error(new Error(TOO_LARGE));
    },
  });
  return response.body ? new Response(response.body.pipeThrough(meter), response) : response;
}
