import { join } from 'node:path';
import { expect, test } from 'vitest';
import { envWarnings, loadEnv } from '../../src/config/env.js';
import { SAVED_AS, tree } from '../context/tree.js';

test('the real environment wins, then the earlier folder; a blank hides nothing', () => {
  const root = tree({ 'a/.env': 'A=a\nB=a\nC=\nE=a', 'b/.env': 'A=b\nB=b\nC=b\nD=b\nF=" "' });
  const env = loadEnv([join(root, 'a'), join(root, 'b')], { A: 'real', E: '', G: ' ' });
  expect(env).toEqual({ A: 'real', B: 'a', C: 'b', D: 'b', E: 'a' });
});

test('process.env is read and left as it was', () => {
  const env = loadEnv([tree({ '.env': 'PERDURE_ONLY_IN_FILE=1' })]);
  expect(env).toMatchObject({ PERDURE_ONLY_IN_FILE: '1', PATH: process.env.PATH });
  expect(process.env.PERDURE_ONLY_IN_FILE).toBeUndefined();
});

test('no file, or a virtual environment called .env, adds nothing', () => {
  expect(loadEnv([tree(), tree({ '.env/': '' })], {})).toEqual({});
});

test('odd lines cost no variable', () => {
  const text = 'A=1\n  \nB = 2 \n  # note\nexport  C=3 # why\nstray\n\tD="x # y\nZ=z"\t\nE=\'a=b\'\n# F=6';
  expect(loadEnv([tree({ '.env': text })], {})).toEqual({
    A: '1',
    B: '2',
    C: '3',
    D: 'x # y\nZ=z',
    E: 'a=b',
  });
});

test.each(SAVED_AS)('reads a file saved with %s', (_how, save) => {
  expect(loadEnv([tree({ '.env': save('A=café\nB=2\n') })], {})).toEqual({ A: 'café', B: '2' });
});

test.each(SAVED_AS)('a value that a # cuts short gets a warning, in a file saved as %s', (_name, save) => {
  const lines = [
    'CUT=abc#def',
    'ALL=#def',
    'QUOTED="abc#def"',
    'NOTED=abc # a#b',
    'EMPTY= # none',
    'SET=abc#def',
  ];
  const warnings = envWarnings([tree({ '.env': save(lines.join('\n')) })], { SET: 'in the shell' });
  expect(warnings.map((warning) => warning.split('.env: ')[1])).toEqual(
    ['CUT', 'ALL'].map((name) => `${name} ends at its #, which starts a comment; put the value in quotes`),
  );
});
