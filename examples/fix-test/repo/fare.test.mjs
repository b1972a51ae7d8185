import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fare } from './fare.mjs';

await test('nine passengers pay in full', () => assert.equal(fare(9, 500), 4500));
await test('ten passengers get a tenth off', () => assert.equal(fare(10, 500), 4500));
