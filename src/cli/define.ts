import { type Command, InvalidArgumentError } from 'commander';

/** Takes the command's arguments and then its options, and returns its exit code if that is not 0. */
type Handler = (...args: never[]) => Promise<number | void>;

/** Declares a command. Its code is imported only when it runs, which keeps `--help` quick. */
export function define(
  parent: Command,
  usage: string,
  summary: string,
  examples: string[],
  load: () => Promise<Handler>,
): Command {
  return parent
    .command(usage)
    .description(summary)
    .option('--json', 'print one JSON value')
    .addHelpText('after', `\nExamples:\n${examples.map((example) => `  perdure ${example}`).join('\n')}`)
    .action(async (...args: unknown[]) => {
      process.exitCode = (await (await load())(...(args.slice(0, -1) as never[]))) ?? 0;
    });
}

/** Names a handler in a module that is not loaded yet: `lazy(() => import('./commands/read.js'))('list')`. */
export function lazy<Name extends string>(
  load: () => Promise<Record<Name, Handler>>,
): (name: Name) => () => Promise<Handler> {
  return (name) => async () => (await load())[name];
}

export const AGENT_OPTION = ['-a, --agent <file>', 'the agent file, or an OVOS persona file'] as const;

/** Adds the options that say whom a run is for. */
export function attributed(command: Command): Command {
  return command
    .option('--tenant <name>', 'whose run it is; each tenant has a memory of its own')
    .option('--label <key=value>', 'to find the run by; may be repeated', repeated)
    .option('--context <json>', 'an object for the tools, never shown to the model');
}

/** Adds the options that pick runs. */
export function filtered(command: Command): Command {
  return command
    .option(
      '--status <status>',
      'running, paused, waiting, blocked, completed, failed or cancelled; may be repeated',
      repeated,
    )
    .option('--agent <name>', 'only this agent')
    .option('--strategy <name>', 'only this strategy')
    .option('--tenant <name>', 'only this tenant')
    .option('--label <key=value>', 'only runs with this label; may be repeated', repeated)
    .option('--since <time>', 'only runs started within this duration, such as 7d, or since this date');
}

export function wholeNumber(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1 up.');
  return Number(text);
}

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
