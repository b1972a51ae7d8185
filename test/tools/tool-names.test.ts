import fc from 'fast-check';
import { expect, test } from 'vitest';
import { distinctToolName } from '../../activities/tools/tool-names.js';
import { TOOL_NAME } from '../../src/core/tools.js';

test('keeps what it can of a name', () => {
  const taken = new Set(['read_file']);
  const names = ['get-sum', 'port.list', 'port/list', 'read_file', 'météo du jour'];
  expect(names.map((name) => distinctToolName(name, taken))).toEqual([
    'get-sum',
    'port_list',
    'port_list_2',
    'read_file_2',
    'meteo_du_jour',
  ]);
});

test.each([
  ['潮汐', '天气'],
  [`${'t'.repeat(70)}1`, `${'t'.repeat(70)}2`],
])('%s gets the same name whichever comes first', (name, other) => {
  const taken = new Set<string>();
  distinctToolName(other, taken);
  expect(distinctToolName(name, taken)).toBe(distinctToolName(name, new Set()));
});

test('any names become valid and distinct', () => {
  const name = fc.oneof(
    fc.string({ unit: 'binary', maxLength: 90, size: 'max' }),
    fc.constant('t'.repeat(64)),
  );
  fc.assert(
    fc.property(fc.array(name), (names) => {
      const taken = new Set<string>();
      for (const wanted of names) expect(distinctToolName(wanted, taken)).toMatch(TOOL_NAME);
      expect(taken.size).toBe(names.length);
    }),
    { seed: 1 },
  );
});
