import type { Command } from 'commander';
import { AGENT_OPTION, define, wholeNumber } from '../define.js';

const STRATEGY = ['-s, --strategy <name>', "another strategy than the agent's"] as const;
const CONCURRENCY = [
  '--concurrency <n>',
  'runs at once (default: 8, or 1 on the local model)',
  wholeNumber,
] as const;

export function declareBatches(program: Command): void {
  define(
    program,
    'batch <tasks>',
    'work a file of tasks: JSON Lines, CSV or plain lines',
    ['batch tasks.csv -a agent.yaml --id march > results.jsonl'],
    async () => (await import('../commands/batch.js')).batch,
  )
    .option(...AGENT_OPTION)
    .option(...STRATEGY)
    .option('--id <id>', 'name the batch; with an id that exists, only what is unfinished is done')
    .option(...CONCURRENCY)
    .option('--out <file>', 'write the results there, in place of standard output')
    .option('--detach', 'only start the runs, for workers to take');

  define(
    program,
    'eval <cases>',
    'score strategies on a file of cases',
    ['eval cases.jsonl -a agent.yaml --strategies bare,react,tool-loop'],
    async () => (await import('../commands/eval.js')).evaluate,
  )
    .option(...AGENT_OPTION)
    .option('--strategies <a,b>', "which to compare; bare is the model on its own (default: the agent's)")
    .option('--id <id>', 'name the eval; with an id that exists, only what is unfinished is done')
    .option('--limit <n>', 'only the first cases', wholeNumber)
    .option(...CONCURRENCY)
    .option('--out <dir>', "the folder for results.jsonl and chart.html (default: the eval's id)");
}
