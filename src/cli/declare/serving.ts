import { type Command, InvalidArgumentError } from 'commander';
import { define, lazy } from '../define.js';

const HOST = [
  '--host <host>',
  'the address to listen on (default: 127.0.0.1); any other needs a token',
] as const;
const GRACE = [
  '--grace <duration>',
  'how long running steps get to finish at SIGTERM (default: 2m)',
] as const;
const TOOLS = [
  '--max-concurrent-tools <n>',
  'how many tool calls this process runs at once (default: no limit)',
  toolCount,
] as const;

export function declareServing(program: Command): void {
  const serving = lazy(() => import('../commands/serve.js'));
  define(
    program,
    'worker [files...]',
    "work these agents' runs until stopped",
    ['worker researcher.yaml support.yaml', 'worker agent.yaml --port 9090'],
    serving('worker'),
  )
    .option(...HOST)
    .option('--port <port>', 'serve /healthz and /metrics here; 0 picks a free port', portNumber)
    .option(...TOOLS)
    .option(...GRACE);
  define(
    program,
    'serve [files...]',
    'a worker with the HTTP API and an OpenAI-compatible endpoint',
    ['serve agent.yaml', 'serve researcher.yaml support.yaml --host 0.0.0.0 --port 8080'],
    serving('serve'),
  )
    .option(...HOST)
    .option('--port <port>', 'the port to listen on (default: 8080); 0 picks a free one', portNumber)
    .option('--tokens <file>', 'callers, each with a token, rights and perhaps a tenant (YAML or JSON)')
    .option(...TOOLS)
    .option(...GRACE);
}

function portNumber(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65_535)
    throw new InvalidArgumentError('Give a port from 0 to 65535.');
  return Number(text);
}

function toolCount(text: string): number {
  if (!/^[1-9]\d{0,5}$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1 to 999999.');
  return Number(text);
}
