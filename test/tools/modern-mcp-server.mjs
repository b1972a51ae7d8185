// A server on the official SDK. Run as a program, it speaks only revision 2026-07-28, over stdio.
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { McpServer } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { z } from 'zod';

const say = (text) => ({ content: [{ type: 'text', text }] });

export function harbour() {
  const server = new McpServer({ name: 'harbour', version: '1' });
  const port = z.string().meta({ 'x-mcp-header': 'Port' });
  server.registerTool('book', { inputSchema: z.object({ port }) }, ({ port }) => say(`booked at ${port}`));
  server.registerTool(
    'survey',
    { inputSchema: z.object({ quiet: z.boolean() }) },
    async ({ quiet }, { mcpReq }) => {
      for (let progress = 1; progress <= 30; progress++) {
        await sleep(100);
        const params = { progressToken: mcpReq._meta.progressToken, progress };
        if (!quiet) await mcpReq.notify({ method: 'notifications/progress', params });
      }
      return say('surveyed');
    },
  );
  return server;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) serveStdio(harbour, { legacy: 'reject' });
