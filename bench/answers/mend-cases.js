// HumanEvalFix as cases for `perdure eval`: node bench/answers/mend-cases.js > cases.jsonl
import { readFileSync } from 'node:fs';
import { z } from 'zod';

const row = z.object({
  task_id: z.string(),
  entry_point: z.string(),
  prompt: z.string(),
  buggy_solution: z.string(),
  test: z.string(),
});

if (!process.env.HUMANEVALFIX)
  throw new Error("Set HUMANEVALFIX to the data set's Python file, in JSON Lines");

export const PROGRAMS = readFileSync(process.env.HUMANEVALFIX, 'utf8')
  .trim()
  .split('\n')
  .map((line) => row.parse(JSON.parse(line)))
  .map((program) => ({ ...program, task: taskFor(program) }));

function taskFor({ entry_point: name, prompt, buggy_solution: body }) {
  const code = ['```python', (prompt + body).trim(), '```'].join('\n');
  return `${code}\n\nThe function ${name} has a bug. Fix it. Reply with only the whole function, without its docstring, in one code block.`;
}

if (process.argv[1] === import.meta.filename) {
  for (const { task_id: id, task } of PROGRAMS)
    console.log(JSON.stringify({ id: id.replace('/', '-'), task }));
}
