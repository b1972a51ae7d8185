// Runs a task's tests on the last code block of a draft. A model wrote that code, so it runs in bubblewrap.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { PROGRAMS } from './mend-cases.js';

const CONFINED = ['--ro-bind', '/', '/', '--dev', '/dev', '--unshare-all', '--die-with-parent'];
const RUNNER = join(import.meta.dirname, 'run_tests.py');

export default function check({ task, draft }, { signal }) {
  const { prompt, test } = PROGRAMS.find((program) => program.task === task);
  const code = [...draft.matchAll(/```\w*\n([^]*?)```/g)].at(-1)?.[1] ?? draft;
  return new Promise((resolve, reject) => {
    const child = execFile('bwrap', [...CONFINED, 'python3', RUNNER], { signal }, (error, stdout) => {
      if (error) reject(error);
      else resolve({ failures: JSON.parse(stdout).map((detail) => ({ rule: 'tests', detail })) });
    });
    // The prompt holds the imports and the helpers that the function may use.
    child.stdin.end(JSON.stringify({ program: `${prompt}\n${code}`, test }));
  });
}
