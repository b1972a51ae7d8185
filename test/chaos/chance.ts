// CHAOS_SEED fixes the plan of faults. Where each one falls also depends on the machine's timing.
import { digest } from '../../src/core/text.js';

export const SEED = process.env.CHAOS_SEED ?? '1';

/** A number in [0, 1) that depends on the seed and these names alone. */
export const chance = (...names) =>
  parseInt(digest(digest(`${SEED} ${names.join(' ')}`)).slice(8), 16) / 2 ** 32;
export const pick = (items, ...names) => items[Math.floor(chance(...names) * items.length)];
