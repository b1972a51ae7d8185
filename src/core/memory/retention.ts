import { utf8Length } from '../text.js';
import type { Knowledge, Mistake, Note } from './schema.js';

const HALF_LIFE_MS = 30 * 86_400_000;
/** Bytes of JSON. With the event keys they come to under 500 KB. */
const BUDGET = { mistakes: 240_000, notes: 90_000, exemplars: 60_000, tallies: 15_000 } as const;
/** More half-lives than any date holds, so an operator's entry outlasts all others. */
const OPERATOR_BONUS = 1e6;

/** The share of its weight that something from `then` still has at `now`. */
export function fading(then: number, now: number): number {
  return 0.5 ** (Math.max(0, now - then) / HALF_LIFE_MS);
}

export function weightAt(mistake: Mistake, now: number): number {
  return mistake.weight * fading(mistake.at, now);
}

/** Drops the least useful entries of each list that is over its budget. */
export function bounded<State extends Knowledge>(state: State): State {
  return {
    ...state,
    mistakes: fit(state.mistakes, BUDGET.mistakes, mistakeWorth),
    notes: fit(state.notes, BUDGET.notes, noteWorth),
    exemplars: fit(state.exemplars, BUDGET.exemplars, recency),
    tools: fit(state.tools, BUDGET.tallies, recency),
    models: fit(state.models, BUDGET.tallies, recency),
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

/** The latest entries are spared, or a full store would drop each new mistake before it could recur. */
const SPARED_SHARE = 0.1;

function fit<Entry extends object>(
  entries: Entry[],
  budget: number,
  worth: (entry: Entry) => number,
): Entry[] {
  let excess = entries.reduce((sum, entry) => sum + sizeOf(entry), 0) - budget;
  if (excess <= 0) return entries;

  let older = entries.length;
  for (let spared = 0; spared < budget * SPARED_SHARE;) spared += sizeOf(entries[--older]!);
  const weakestFirst = entries
    .slice(0, older)
    .map((entry) => ({ entry, worth: worth(entry) }))
    .sort((a, b) => a.worth - b.worth);

  const dropped = new Set<Entry>();
  for (const { entry } of weakestFirst) {
    if (excess <= 0) break;
    dropped.add(entry);
    excess -= sizeOf(entry);
  }
  return entries.filter((entry) => !dropped.has(entry));
}

// Entries are never changed in place, so each is measured once.
const sizes = new WeakMap<object, number>();

function sizeOf(entry: object): number {
  let size = sizes.get(entry);
  if (size === undefined) sizes.set(entry, (size = utf8Length(JSON.stringify(entry)) + 1));
  return size;
}
