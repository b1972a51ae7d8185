import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { printJson } from '../../src/cli/output.js';
import { printable } from '../../src/core/text.js';

test('JSON that is printed in pieces is the same text as JSON printed whole', () => {
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  const same = (value) => {
    write.mockClear();
    printJson(value);
    expect(write.mock.calls.join('')).toBe(`${printable(JSON.stringify(value, undefined, 2))}\n`);
  };
  fc.assert(fc.property(fc.jsonValue({ stringUnit: 'binary' }), same), { seed: 8 });
  same({ absent: undefined, at: new Date(0), holes: [undefined], empty: { absent: undefined } });
  same({ steps: Array.from({ length: 100 }, (_, n) => ({ n, result: '…\u009b\n'.repeat(500) })) });
  expect(write.mock.calls.length).toBeGreaterThan(2);
});
