import { emptyState, eventsIn, reduce } from '../../src/core/memory/reducer.js';

export const DAY = 86_400_000;
let sequence = 0;

export const signature = (n) => `m${n.toString(16).padStart(8, '0')}`;
export const event = (type, fields = {}) => ({ type, key: `key ${sequence++}`, at: Date.now(), ...fields });
export const failure = (n, fields = {}) =>
  event('failed', {
    signature: signature(n),
    tool: 'tool',
    error: `error ${n}`,
    args: '{}',
    run: 'a',
    ...fields,
  });
export const fix = (n, source, text = source) => event('fixed', { signature: signature(n), source, text });
export const fold = (events, state = emptyState()) => reduce(state, events);
export const applySignal = (state, signal) => reduce(state, eventsIn(signal));
