import type { Command } from 'commander';
import { AGENT_OPTION, define, lazy, wholeNumber } from '../define.js';

const STEP = ['--step <n>', 'the files after this step (default: the latest)', wholeNumber] as const;
const ALL = ['--all', 'also the new files that git ignores'] as const;

export function declareFiles(program: Command): void {
  const files = lazy(() => import('../commands/files.js'));
  define(
    program,
    'diff <id>',
    "print a run's changes as a patch",
    ['diff nightly --stat', 'diff nightly | git apply'],
    files('diff'),
  )
    .option(...STEP)
    .option(...ALL)
    .option('--stat', 'only name the files');
  define(
    program,
    'files <id>',
    "write a run's files to a folder",
    ['files nightly --out /tmp/nightly --step 12'],
    files('files'),
  )
    .requiredOption('--out <dir>', 'a new or empty folder')
    .option(...STEP);
  define(
    program,
    'apply <id>',
    "make a run's changes in the folder that it copied",
    ['apply nightly', 'apply nightly --to ../review'],
    files('apply'),
  )
    .option('--to <dir>', 'another folder')
    .option(...ALL);
  define(
    program,
    'gc',
    'free the snapshots and pictures that no run needs',
    ['gc', 'gc -a agent.yaml --grace 7d'],
    files('gc'),
  )
    .option(...AGENT_OPTION)
    .option('--grace <duration>', 'spare what was written this lately (default: 1d)');
  define(
    program,
    'rekey',
    'move stored files, memory and schedules to the newest encryption key',
    ['rekey', 'rekey -a agent.yaml'],
    async () => (await import('../commands/rekey.js')).rekey,
  ).option(...AGENT_OPTION);
}
