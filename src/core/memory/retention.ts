import {
  MEMORY_FORMAT,
  type Exemplar,
  type Knowledge,
  type Mistake,
  type Note,
  type Tally,
} from './schema.js';
import { BoundedStore, type StoreRules } from './bounded-store.js';

const HALF_LIFE_MS = 30 * 86_400_000;
/** More half-lives than any date holds, so an operator's entry outlasts all others. */
const OPERATOR_BONUS = 1e6;

/** The share of its weight that something from `then` still has at `now`. */
export function fading(then: number, now: number): number {
  return 0.5 ** (Math.max(0, now - then) / HALF_LIFE_MS);
}

export function weightAt(mistake: Mistake, now: number): number {
  return mistake.weight * fading(mistake.at, now);
}

export interface Stores {
  mistakes: BoundedStore<Mistake>;
  notes: BoundedStore<Note>;
  exemplars: BoundedStore<Exemplar>;
  tools: BoundedStore<Tally>;
  models: BoundedStore<Tally>;
}

/** The budgets and the recent event keys add up to under 500 KB, so the state fits in one Temporal payload. */
export function storesOf({ mistakes, notes, exemplars, tools, models }: Knowledge): Stores {
  const tallies: StoreRules<Tally> = { budget: 15_000, identity: (tally) => tally.name, worth: recency };
  return {
    mistakes: new BoundedStore(mistakes, {
      budget: 240_000,
      identity: (mistake) => mistake.signature,
      worth: mistakeWorth,
    }),
    notes: new BoundedStore(notes, { budget: 90_000, identity: (note) => note.id, worth: noteWorth }),
    exemplars: new BoundedStore<Exemplar>(exemplars, {
      budget: 60_000,
      identity: (exemplar) => exemplar.task,
      worth: recency,
    }),
    tools: new BoundedStore(tools, tallies),
    models: new BoundedStore(models, tallies),
  };
}

export function knowledgeIn({ mistakes, notes, exemplars, tools, models }: Stores): Knowledge {
  return {
    format: MEMORY_FORMAT,
    mistakes: mistakes.entries(),
    notes: notes.entries(),
    exemplars: exemplars.entries(),
    tools: tools.entries(),
    models: models.entries(),
  };
}

// Worth is the logarithm of a faded weight, which orders entries alike at any moment: no clock is needed.
function recency({ at }: { at: number }): number {
  return at / HALF_LIFE_MS;
}

function mistakeWorth(mistake: Mistake): number {
  const bonus = mistake.fix?.source === 'operator' ? OPERATOR_BONUS : mistake.fix ? 1 : 0;
  return recency(mistake) + Math.log2(Math.max(1, mistake.weight)) + bonus;
}

function noteWorth(note: Note): number {
  return recency(note) + (note.source === 'operator' ? OPERATOR_BONUS : 0);
}
