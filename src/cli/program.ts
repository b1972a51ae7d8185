import { Command } from 'commander';
import { packageVersion } from '../config/package.js';
import { printable } from '../core/text.js';
import { declareExport } from './declare/export.js';
import { declareFiles } from './declare/files.js';
import { declareBatches } from './declare/batches.js';
import { declareServing } from './declare/serving.js';
import { AGENT_OPTION, attributed, define, filtered, lazy, repeated, wholeNumber } from './define.js';

export const program: Command = new Command('perdure')
  .description('LLM agent loops as durable Temporal workflows')
  .version(packageVersion())
  .exitOverride()
  .configureOutput({ outputError: (text, write) => write(printable(text)) })
  .addHelpText(
    'after',
    `
Examples:
  perdure run "What is 48213 * 977?"
  perdure run -a agent.yaml -s plan-execute "Fix the failing test"
  perdure inspect ID --step 3

Exit codes: 0 answered, 1 failed or cancelled, 2 bad usage, 3 ended at a limit, 4 waiting for a person, 130 interrupted.`,
  );

const DETACH = ['--detach', 'only start it, for a worker to take'] as const;
const MODEL = ['--model <name>', "another model at the agent's endpoint"] as const;

const BY = ['--by <name>', 'who does it, for the record'] as const;

program.commandsGroup('Run:');
const run = define(
  program,
  'run <task>',
  'work a task; - reads it from standard input',
  ['run "What is 48213 * 977?"', 'run -a agent.yaml --id nightly - < task.md'],
  async () => (await import('./commands/run.js')).run,
)
  .option(...AGENT_OPTION)
  .option(
    '-s, --strategy <name>',
    'tool-loop, react, chain-of-thought, plan-execute, reflexion, self-ask, critic, tree-of-thoughts or revise',
  )
  .option('--id <id>', 'name the run; an id that exists attaches to that run')
  .option(...MODEL)
  .option('--continue <id>', "go on from that run's conversation and tool calls")
  .option('--budget <key=value>', "lower the agent's budget: modelCalls, tokens, usd or time", repeated)
  .option(
    '--file <path>',
    'put it in the workspace, and show it if it is a picture; may be repeated',
    repeated,
  )
  .option('--lang <tag>', 'the language of the answer, such as de or pt-BR')
  .option('--units <system>', 'metric or imperial')
  .option(...DETACH);
attributed(run);
define(
  program,
  'resume <id>',
  'work an unfinished run, or print a finished one',
  ['resume nightly', 'resume nightly --budget modelCalls=1000'],
  async () => (await import('./commands/resume.js')).resume,
)
  .option('--budget <key=value>', 'set a limit anew: modelCalls, tokens, usd or time', repeated)
  .option('-a, --agent <file>', 'the agent file, where the run did not start on this machine')
  .option('--detach', 'only lift the pause or block, for a worker to go on')
  .option(...BY);
const fork = define(
  program,
  'fork <id>',
  'start a new run from the steps before one of this run',
  ['fork nightly --option maxIterations=1000', 'fork nightly --at 12 --steer "Use the staging database"'],
  async () => (await import('./commands/resume.js')).fork,
)
  .option('--at <step>', 'the first step to do anew (default: where the run met its limit)', wholeNumber)
  .option('--option <key=value>', 'an option of the strategy, for the new steps', repeated)
  .option('--budget <key=value>', 'set a limit anew: modelCalls, tokens, usd or time', repeated)
  .option('--id <id>', 'name the new run')
  .option(...MODEL)
  .option('--steer <text>', 'guidance for the new steps')
  .option('-a, --agent <file>', 'the agent file, where the run did not start on this machine')
  .option(...DETACH);
attributed(fork);

declareBatches(program);

program.commandsGroup('Control:');
const control = lazy(() => import('./commands/control.js'));
define(program, 'pause <id>', 'start no new step', ['pause nightly'], control('pause')).option(...BY);
define(program, 'cancel <id>', 'end a run for good', ['cancel nightly'], control('cancel')).option(...BY);
define(
  program,
  'steer <id> <text>',
  'guide every later model call',
  ['steer nightly "Leave the tests as they are"'],
  control('steer'),
).option(...BY);
define(
  program,
  'approve <id> [step]',
  'let a waiting call run',
  ['approve nightly', `approve nightly 7 --args '{"command":"npm test"}'`],
  control('approve'),
)
  .option('--args <json>', 'run it with these arguments instead')
  .option(...BY);
define(
  program,
  'deny <id> [step]',
  'refuse a waiting call',
  ['deny nightly --reason "Not on Fridays"'],
  control('deny'),
)
  .option('--reason <text>', 'what to tell the model')
  .option(...BY);
define(
  program,
  'resolve <id> [step]',
  'settle a call whose outcome is unknown',
  ['resolve nightly --happened "Refund 17 was paid"', 'resolve nightly --retry'],
  control('resolve'),
)
  .option('--happened <result>', 'it took effect, with this result')
  .option('--retry', 'it did not; run it again')
  .option(...BY);
define(
  program,
  'answer <id> <text>',
  'answer a question that the agent asked',
  ['answer nightly "The staging database"', 'answer nightly yes --step 7 --by Ops'],
  control('answer'),
)
  .option('--step <n>', 'which question, where several wait', wholeNumber)
  .option(...BY);
define(
  program,
  'delete [id]',
  'end a run and delete it for good, with its files',
  ['delete nightly', 'delete --tenant acme --yes'],
  async () => (await import('./commands/delete.js')).remove,
)
  .option('--tenant <name>', "all of this tenant's runs, files, memory and schedules")
  .option('--yes', 'confirms --tenant')
  .option(AGENT_OPTION[0], "also search this agent's store and record folder")
  .option('--force', 'delete even if something has to be left');

program.commandsGroup('Read:');
const read = lazy(() => import('./commands/read.js'));
const list = define(
  program,
  'list',
  'list runs: open ones first, then the latest',
  [
    'list',
    'list --status waiting --status blocked --json',
    'list --tenant acme --label plan=gold --since 7d',
  ],
  read('list'),
);
filtered(list)
  .option('--limit <n>', 'runs a page (default: 50)', wholeNumber)
  .option('--page <n>', 'which page', wholeNumber);
const usage = define(
  program,
  'usage',
  'add up what runs have spent',
  ['usage --by tenant --since 30d', 'usage --by day --tenant acme --json'],
  read('usage'),
).option('--by <key>', 'tenant, agent (the default), model or day');
filtered(usage);
define(
  program,
  'inspect <id>',
  "show a run's steps, or one step whole",
  ['inspect nightly', 'inspect nightly --step 3 --json'],
  read('inspect'),
).option('--step <n>', 'one step, with its prompt as sent', wholeNumber);
define(program, 'watch <id>', 'follow a run live, until it ends', ['watch nightly'], read('watch'));
declareExport(program);

program.commandsGroup('Files:');
declareFiles(program);

program.commandsGroup('Serve:');
declareServing(program);

program.commandsGroup('Set up:');
define(
  program,
  'init [kind] [dir]',
  'write a commented agent.yaml for a coder (the default), a researcher or a support agent',
  ['init coder', 'init support ./helpdesk'],
  async () => (await import('./commands/init.js')).init,
);
define(
  program,
  'check',
  'show what the agent resolves to, and every fault in its set-up',
  ['check -a agent.yaml', 'check -a agent.yaml --running'],
  async () => (await import('./commands/check.js')).check,
)
  .option(...AGENT_OPTION)
  .option('--deep', 'also try a tool call and JSON output on each model')
  .option('--running', 'also replay the open runs, and name those that this build would break');
define(
  program,
  'tool <name> [json]',
  'call one tool, with no model and no server',
  [`tool evaluate_expression '{"expression":"6*7"}'`],
  async () => (await import('./commands/tool.js')).tool,
).option(...AGENT_OPTION);

const memory = program.command('memory').description('read and correct what an agent remembers');
const remembered = lazy(() => import('./commands/memory.js'));
for (const [handler, usage, summary, example] of [
  ['list', 'list', 'what the agent keeps getting wrong, and its notes', 'list -a agent.yaml'],
  [
    'fix',
    'fix <signature> <text>',
    'record the fix for a mistake',
    'fix SIGNATURE "Give the port in capitals"',
  ],
  ['note', 'note <text>', 'add a note', 'note "Invoices are in euros"'],
  ['forget', 'forget [target]', 'forget a signature or a note; with neither, everything', 'forget SIGNATURE'],
  ['exportAll', 'export', 'print the memory as JSON', 'export > memory.json'],
  ['importAll', 'import [file]', 'merge an export in, from a file or standard input', 'import memory.json'],
] as const) {
  define(memory, usage, summary, [`memory ${example}`], remembered(handler))
    .option(...AGENT_OPTION)
    .option('--tenant <name>', "this tenant's memory, and not the agent's own");
}

define(
  program,
  'down',
  'stop the embedded server and the local model; their data stays',
  ['down'],
  async () => (await import('./commands/down.js')).down,
);
