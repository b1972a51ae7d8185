import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readTaskFile } from '../../src/config/task-file.js';
import { UsageError } from '../../src/core/errors.js';
import { SAVED_AS, tree } from '../context/tree.js';

const read = (name, content) => readTaskFile(join(tree({ [name]: content }), name));
const tasksOf = async (name, content) => (await read(name, content)).map(({ task }) => task);

const ROWS = [
  { id: '1', task: 'Add 1, 2; say "café"', expected: '3' },
  { id: 'b', task: 'Two\nlines' },
];
const table = (d) =>
  `ID${d}Question${d}Answer\n1${d}"Add 1, 2; say ""café"""${d}3\n\n${d}${d}\nb${d}"Two\nlines"${d}\n`;
const JSONL =
  '{"id":1,"task":"Add 1, 2; say \\"café\\"","expected":3}\n\n{"id":"b","prompt":"Two\\nlines","x":1}\n';

test.each([
  ['t.csv', table(','), [2, 5]],
  ['t.CSV', table(';'), [2, 5]],
  ['t.csv', table(', '), [2, 5]],
  ['t.csv', table(' , '), [2, 5]],
  ['t.csv', `sep=;\n${table(';')}`, [3, 6]],
  ['t.csv', `March tasks,,\n\n${table(',')}`, [4, 7]],
  ['t.tsv', table('\t'), [2, 5]],
  ['t.txt', table('\t'), [2, 5]],
  ['tasks', table(','), [2, 5]],
  ['t.jsonl', JSONL, [1, 3]],
  ['tasks', JSONL, [1, 3]],
  ['t.json', JSON.stringify(ROWS, undefined, 2), [2, 7]],
  ['tasks', JSON.stringify(ROWS), [1, 1]],
])('%s holding %j, however it is saved', async (name, text, lines) => {
  const wanted = ROWS.map((row, index) => ({ ...row, line: lines[index] }));
  for (const [, save] of SAVED_AS) expect(await read(name, save(text))).toStrictEqual(wanted);
});

test.each([
  [
    't.txt',
    'Question, then answer it\n\n  "Hi" means what?  \nprompt',
    ['Question, then answer it', '"Hi" means what?', 'prompt'],
  ],
  ['t.txt', '{x} is what?\n[1] is what?', ['{x} is what?', '[1] is what?']],
  ['t.jsonl', '"one"\n{"task":"two"}', ['one', 'two']],
  ['t.csv', 'task\nAdd 1, 2\n"Add 3, 4"\n"Hi" means what?', ['Add 1, 2', 'Add 3, 4', '"Hi" means what?']],
  ['t.tsv', 'id\ttask\n\tA 5" nail', ['A 5" nail']],
  ['t.tsv', '\ttask\n0\tone', ['one']],
  ['t.csv', 'id,task\n1,one\nid,task\n2,two', ['one', 'two']],
])('%s holding %j', async (name, text, tasks) => {
  expect(await tasksOf(name, text)).toEqual(tasks);
});

test('any quoted text comes back as it went in', async () => {
  const task = fc
    .string({ unit: fc.constantFrom('a', ',', ';', '\t', '"', '\n', ' ', 'é') })
    .map((text) => `<${text}>`);
  const property = fc.asyncProperty(
    fc.array(task, { minLength: 1 }),
    fc.constantFrom(',', ';', '\t'),
    async (tasks, d) => {
      const rows = tasks.map((text, n) => `${n}${d}"${text.replaceAll('"', '""')}"`);
      expect(await tasksOf('t.csv', [`id${d}task`, ...rows].join('\n'))).toEqual(tasks);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test.each([
  ['t.jsonl', '"a"\n{"task": "b"', ':2: not a JSON object'],
  ['tasks', '{"task": "a"}\nb', ':2: not a JSON object'],
  ['t.json', '[\n{"task": "a"},\n7]', ':3: not a JSON object'],
  ['t.json', '[\n{"task": "a"}\n{"task": "b"}]', ':1: the array is not valid JSON'],
  ['t.jsonl', '"a"\n{"task": " "}', ':2: the task is empty'],
  ['t.jsonl', '{"task": ["a"]}', ':1: task is not text'],
  ['t.jsonl', '{"task": "a", "id": 12345678901234567890}', ':1: id is too large'],
  ['t.csv', 'id,task\n1,"a\nb"\n1,c', ':4: the id "1" is also on line 2'],
  ['t.csv', 'id,task\n1,a\n2,', ':3: the task is empty'],
  ['t.csv', 'id,task\n1,Add 1, 2', ':2: this row has more cells'],
  ['t.csv', 'id,task\n1,a\n2,"b\n3,c', ':3: a quote is never closed'],
  ['t.csv', 'id,task\n1,"a\n2,"b"\n3,c', ':2: a quote is never closed'],
  ['t.csv', 'one,sum\ntwo,question\nthree,sum', ':1: no column is called task'],
  ['t.csv', 'task,Task\na,b', ':1: two columns are called task'],
  ['t.csv', 'task\n', ':1: the file holds no tasks'],
  ['t.txt', '\n \n', ':1: the file holds no tasks'],
])('%s holding %j is refused', async (name, text, wanted) => {
  const error = await read(name, text).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toContain(name + wanted);
});

test.each([
  [';', ['12,5', '1,250', '1.250', '1 250'], ['12,5', '1.250', '1250', '1 250']],
  [';', ['12.5', '1,250', '3.142'], ['12.5', '1,250', '3.142']],
  ['\t', ['1,250', '3.142'], ['1,250', '3.142']],
])(
  'in a table with %j, the expected values %j tell which mark is the decimal one',
  async (d, cells, meant) => {
    const rows = await read('t.csv', [`task${d}expected`, ...cells.map((cell) => `a${d}${cell}`)].join('\n'));
    expect(rows.map(({ expected }) => expected)).toEqual(meant);
  },
);

test.each([
  ['1,250', '1,250 could be 1250 or 1.250'],
  ['#DIV/0!', 'is the spreadsheet error #DIV/0!'],
])('the expected value %s stops an eval, but no batch', async (cell, cause) => {
  const path = join(tree({ 't.csv': `task;expected\na;7\nb;${cell}` }), 't.csv');
  await expect(readTaskFile(path, undefined, { scored: true })).rejects.toThrow(
    `:3: the expected value ${cause}`,
  );
  expect(await readTaskFile(path)).toHaveLength(2);
});

test('the limit on a task is in bytes', async () => {
  const most = 'é'.repeat(256 * 1024);
  await expect(read('t.txt', `${most}\n${most}x`)).rejects.toThrow(
    ':2: the task is over the limit of 512 KB',
  );
});

test('an encoding that was guessed is a warning', async () => {
  const dir = tree({ 'old.txt': Buffer.from('café', 'latin1'), 'new.txt': 'café' });
  const warnings = [];
  for (const name of ['old.txt', 'new.txt'])
    await readTaskFile(join(dir, name), (text) => warnings.push(text));
  expect(warnings).toEqual([expect.stringMatching(/old.txt: .* read as Windows-1252/)]);
});
