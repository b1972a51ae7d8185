// Two small jobs with real tools and a scripted model, for the tests that look at a run in a browser.
import { call, folder } from '../support/harness.js';

const model = { price: { input: 0.4, output: 1.6 } };
const done = { json: { status: 'done' } };

/** Replies in order, at a model's pace. A request that a saturated machine makes twice gets the same reply. */
function paced(replies) {
  const order = new Map();
  return ({ messages }) => {
    const key = JSON.stringify(messages);
    const n = order.get(key) ?? order.size;
    order.set(key, n);
    return {
      ...(typeof replies[n] === 'string' ? { text: replies[n] } : replies[n]),
      delayMs: 250 + (n % 3) * 200,
    };
  };
}

export function invoiceJob() {
  const root = folder({
    'invoices/march.csv': 'customer,net\nHarbour Cafe,1240.00\nNorth Mill,860.50\nOak Dental,415.25\n',
    'vat.txt': 'Standard rate: 20%\n',
  });
  const steps = [
    'Read the March invoices',
    'Look up the VAT rate',
    'Work out the VAT that is due',
    'Write the result to march-vat.md',
  ];
  return {
    task: 'Work out the VAT due on the March invoices and write it to march-vat.md',
    file: {
      name: 'bookkeeper',
      strategy: 'plan-execute',
      model,
      tools: { files: { root, write: true }, math: true },
    },
    script: paced([
      { json: { steps } },
      call('read_file', { path: 'invoices/march.csv' }),
      'Three invoices: 1240.00, 860.50 and 415.25 net.',
      done,
      call('read_file', { path: 'vat.txt' }),
      'The standard rate is 20%.',
      done,
      call('evaluate_expression', { expression: '(1240 + 860.5 + 415.25) * 0.2' }),
      'The VAT due is 503.15.',
      done,
      call('write_file', { path: 'march-vat.md', content: 'VAT due for March: 503.15\n' }),
      'Written.',
      done,
      'The VAT due on the three March invoices is 503.15. It is written to march-vat.md.',
    ]),
  };
}

export function leapYearJob() {
  const source = (rule) => `export const isLeap = (year) => ${rule};\n`;
  const root = folder({
    'leap.mjs': source('year % 4 === 1'),
    'test.mjs': `import { isLeap } from './leap.mjs';
const wrong = [[2024, true], [1900, false], [2000, true]].filter(([year, leap]) => isLeap(year) !== leap);
for (const [year, leap] of wrong) console.log(\`isLeap(\${year}) should be \${leap}\`);
process.exit(wrong.length);`,
  });
  const write = (rule) => call('write_file', { path: 'leap.mjs', content: source(rule) });
  return {
    task: 'Fix isLeap in leap.mjs so that the tests pass',
    file: {
      name: 'coder',
      strategy: 'reflexion',
      model,
      tools: { files: { root, write: true } },
      checks: [{ id: 'tests', command: 'node test.mjs' }],
    },
    script: paced([
      call('read_file', { path: 'leap.mjs' }),
      write('year % 4 === 0'),
      'isLeap now returns true for every year that divides by 4.',
      'I left out the century rule: 1900 divides by 4 and is no leap year. Next time, read the tests first and cover centuries.',
      call('read_file', { path: 'test.mjs' }),
      write('year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0)'),
      'isLeap now follows the Gregorian rule: every fourth year, but a century only if it divides by 400.',
    ]),
  };
}
