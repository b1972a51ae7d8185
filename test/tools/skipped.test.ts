import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { call, folder, serve } from '../support/harness.js';

const MAKE =
  'mkdir -p .venv/lib out; for f in .venv/lib/a.py out/b.py made.log; do echo needle made > $f; done';

function project(files) {
  const cwd = folder(files);
  execFileSync('sh', ['-c', 'git init -q && git add -f .'], { cwd });
  return cwd;
}

async function resultsOf(calls, file, cwd) {
  const { run } = await serve([...calls, 'Done.'], { tools: { files: true }, ...file }, { cwd });
  const { steps } = await run();
  return steps.filter(({ kind }) => kind === 'tool').map(({ result }) => JSON.parse(result));
}

test.for([true, false])(
  'searches skip what is excluded or ignored unless it is named (workspace: %s)',
  async (copied) => {
    const cwd = project({
      '.gitignore': 'out/\n*.log',
      'a.py': 'needle',
      'kept.log': 'needle',
      'src/.tox/c.py': 'needle',
    });
    if (!copied) execFileSync('sh', ['-c', MAKE], { cwd });
    const search = (args) => call('search_in_files', { pattern: 'needle', ...args });
    const calls = [
      search({ glob: '{a.py,*.log}' }),
      search({ pattern: 'made' }),
      search({ path: '.venv/lib' }),
      search({ glob: 'out/**' }),
      search({ path: 'made.log' }),
      call('find_files', { glob: '*.log' }),
      call('find_files', { glob: '*.py' }),
    ];
    const results = await resultsOf(calls, copied ? { workspace: { from: '.', setup: MAKE } } : {}, cwd);
    expect(results.map(({ matches, files }) => files ?? matches.map(({ file }) => file)).slice(0, 6)).toEqual(
      [['a.py', 'kept.log'], [], ['.venv/lib/a.py'], ['out/b.py'], ['made.log'], ['kept.log']],
    );
    expect(results[0].note).toBeUndefined();
    expect(results[1].note).toContain('Skipped as excluded or ignored: out/, .venv/, made.log.');
    expect(results[5].note).toContain('made.log');
    if (!copied) expect(results[6].files).toEqual(['a.py', 'src/.tox/c.py']);
  },
);

test("a root inside a repository follows that repository's rules, unless it is itself ignored", async () => {
  const cwd = project({ '.gitignore': 'data/\n*.log' });
  execFileSync('sh', ['-c', 'mkdir app data; touch app/a.txt app/b.log data/c.txt'], { cwd });
  for (const [root, files] of Object.entries({ app: ['a.txt'], data: ['c.txt'] })) {
    const results = await resultsOf([call('find_files', { glob: '*' })], { tools: { files: { root } } }, cwd);
    expect(results).toMatchObject([{ files }]);
  }
});
