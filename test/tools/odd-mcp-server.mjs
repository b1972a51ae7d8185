// An MCP server with the habits that an SDK would not let it have. PAGES holds its tool list.
import { appendFileSync, existsSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const pages = JSON.parse(process.env.PAGES);
const say = (text) => ({ result: { content: [{ type: 'text', text }] } });

const methods = {
  initialize: ({ protocolVersion }) => ({
    result: { protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'odd', version: '1' } },
  }),
  'tools/list': ({ cursor = 0 }) => ({
    result: { tools: pages[cursor], nextCursor: pages[+cursor + 1] && String(+cursor + 1) },
  }),
  'tools/call'({ name, arguments: args }) {
    const first = !existsSync('calls');
    appendFileSync('calls', `${name}\n`);
    if (args.die === 'always' || (args.die && first)) process.kill(process.pid, 'SIGKILL');
    if (args.argv) return say(process.argv.slice(2).join(' '));
    return args.reply ?? say(args.size ? 'x'.repeat(args.size) : name);
  },
};

writeFileSync('pid', String(process.pid));
if (process.env.STUBBORN) {
  process.on('SIGTERM', () => {});
  setTimeout(() => {}, 100_000);
}
console.log('Starting up');
for await (const line of createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  const reply = methods[method]?.(params) ?? { error: { code: -32601, message: 'no such method' } };
  // "#12" stands for the number 12, which lets a reply hold one that JavaScript cannot.
  if (id !== undefined)
    console.log(JSON.stringify({ jsonrpc: '2.0', id, ...reply }).replace(/"#(\d+)"/g, '$1'));
}
