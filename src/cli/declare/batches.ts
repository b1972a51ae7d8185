import type { Command } from 'commander';
import { AGENT_OPTION, attributed, define, wholeNumber } from '../define.js';

const STRATEGY = ['-s, --strategy <name>', "another strategy than the agent's"] as const;
const CONCURRENCY = [
  '--concurrency <n>',
  "runs at once (default: 8, or the local model's maxConcurrent)",
  wholeNumber,
] as const;

export function declareBatches(program: Command): void {
  const batch = define(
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
  attributed(batch);

  const evaluate = define(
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
  attributed(evaluate);

  declareSchedule(
    program.command('schedule').description('run a task again and again, on Temporal Schedules'),
  );
}

function declareSchedule(schedule: Command): void {
  const load = (): Promise<typeof import('../commands/schedule.js')> => import('../commands/schedule.js');
  const create = define(
    schedule,
    'create <id> <task>',
    "start a run at each of these times, for the agent's workers",
    [
      'schedule create digest "Summarise the new tickets" -a agent.yaml --cron "0 7 * * MON-FRI" --timezone Europe/Lisbon',
      'schedule create watch - -a agent.yaml --every 15m < task.md',
    ],
    async () => (await load()).create,
  )
    .option(...AGENT_OPTION)
    .option(...STRATEGY)
    .option('--cron <expression>', 'minute, hour, day of the month, month and day of the week')
    .option('--timezone <zone>', 'the zone of --cron, such as Europe/Lisbon (default: UTC)')
    .option('--every <duration>', 'an interval, such as 90s, 15m or 1d');
  attributed(create);
  define(schedule, 'list', 'list the schedules', ['schedule list'], async () => (await load()).list);
  for (const [action, summary] of [
    ['pause', 'start no more runs until resumed'],
    ['resume', 'start runs again'],
    ['delete', 'remove a schedule; its runs stay'],
  ] as const) {
    define(schedule, `${action} <id>`, summary, [`schedule ${action} digest`], async () =>
      (await load()).control(action),
    );
  }
}
