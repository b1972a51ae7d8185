import { parseInput } from '../errors.js';
import { digest } from '../text.js';
import { bounded, fading, weightAt } from './retention.js';
import {
  eventSchema,
  MAX_AMOUNT,
  MEMORY_FORMAT,
  SHOWN_RUNS,
  stateSchema,
  type Fix,
  type Knowledge,
  type MemoryEvent,
  type MemoryState,
  type Mistake,
  type Note,
  type Tally,
} from './schema.js';

type EventOf<Type> = Extract<MemoryEvent, { type: Type }>;

/** A repeat is recognised among this many later events. */
const RECENT_KEYS = 4000;

export function emptyState(): MemoryState {
  return { format: MEMORY_FORMAT, mistakes: [], notes: [], exemplars: [], tools: [], models: [], keys: [] };
}

/** The state that an execution starts from. One that cannot be read is an error, never an empty memory. */
export function startState(input: unknown): MemoryState {
  return input == null ? emptyState() : parseInput(stateSchema, input, 'The stored memory');
}

/** Anyone can send a signal, so whatever is not an event is ignored. */
export function applySignal(state: MemoryState, events: unknown): MemoryState {
  if (!Array.isArray(events)) return state;
  return events.reduce<MemoryState>((current, candidate) => {
    const event = eventSchema.safeParse(candidate);
    return event.success ? reduce(current, event.data) : current;
  }, state);
}

export function reduce(state: MemoryState, event: MemoryEvent): MemoryState {
  if (hasSeen(state, event)) return state;
  const keys = [...state.keys.slice(1 - RECENT_KEYS), keyOf(event)];
  return bounded({ ...state, ...changes(state, event), keys });
}

export function hasSeen(state: MemoryState, event: MemoryEvent): boolean {
  return state.keys.includes(keyOf(event));
}

export function mistakeOf(state: Knowledge, signature: string): Mistake | undefined {
  return state.mistakes.find((mistake) => mistake.signature === signature);
}

export function noteId(text: string): string {
  return `n${digest(text).slice(0, 8)}`;
}

function keyOf({ type, key }: MemoryEvent): string {
  return digest(`${type} ${key}`);
}

function changes(state: Knowledge, event: MemoryEvent): Partial<Knowledge> {
  const { at } = event;
  switch (event.type) {
    case 'failed':
      return { mistakes: merge(state.mistakes, [failed(state, event)], 'signature') };
    case 'fixed': {
      const mistake = mistakeOf(state, event.signature);
      if (!mistake) return {};
      const fix = betterFix(mistake.fix, {
        text: event.text,
        source: event.source,
        at,
        regressed: false,
        shown: [],
      });
      return { mistakes: merge(state.mistakes, [{ ...mistake, fix }], 'signature') };
    }
    case 'noted': {
      const note = { id: noteId(event.text), text: event.text, source: event.source, at };
      return { notes: merge(state.notes, [note], 'id', sameNote) };
    }
    case 'finished':
      return {
        models: merge(state.models, [{ ...event.model, at }], 'name', summed),
        tools: merge(
          state.tools,
          event.tools.map((tool) => ({ ...tool, at })),
          'name',
          summed,
        ),
        exemplars: merge(state.exemplars, event.exemplar ? [{ ...event.exemplar, at }] : [], 'task'),
      };
    case 'forgot':
      if (event.target === undefined) return emptyState();
      return {
        mistakes: state.mistakes.filter(({ signature }) => signature !== event.target),
        notes: state.notes.filter(({ id }) => id !== event.target),
      };
    case 'imported':
      return imported(state, event);
  }
}

function failed(state: Knowledge, event: EventOf<'failed'>): Mistake {
  const { signature, tool, error, args, at } = event;
  const known = mistakeOf(state, signature);
  if (!known) return { signature, tool, error, args, count: 1, weight: 1, at };
  return {
    ...known,
    error,
    args,
    count: add(known.count, 1),
    // Events can come out of order, so the older side fades, whichever that is.
    weight: add(weightAt(known, at), fading(at, known.at)),
    at: Math.max(known.at, at),
    ...(known.fix && { fix: recurred(known.fix, event) }),
  };
}

/** A run's first recurrence shows it the fix. Only a later turn can have tried the fix and failed. */
function recurred(fix: Fix, { run, turn }: EventOf<'failed'>): Fix {
  const earlier = fix.shown.find((shown) => shown.run === run);
  if (!earlier) return { ...fix, shown: [...fix.shown, { run, ...(turn && { turn }) }].slice(-SHOWN_RUNS) };
  return turn && turn === earlier.turn ? fix : { ...fix, regressed: true };
}

/** Operator over model over inferred, else the newer. A model's fix that regressed yields to any. */
function betterFix(held: Fix | undefined, offered: Fix): Fix {
  if (!held) return offered;
  const rank = ({ source, regressed }: Fix): number =>
    source === 'operator' ? 2 : source === 'model' && !regressed ? 1 : 0;
  return rank(offered) >= rank(held) ? offered : held;
}

/** Takes the larger of two counts, not their sum, so that importing twice is importing once. */
function imported(state: Knowledge, { knowledge, at }: EventOf<'imported'>): Partial<Knowledge> {
  // An entry dated in the future would never fade.
  const dated = <Entry extends { at: number }>(entries: Entry[]): Entry[] =>
    entries.map((entry) => ({ ...entry, at: Math.min(entry.at, at) }));
  const larger = (a: Tally, b: Tally): Tally => (b.ok + b.failed > a.ok + a.failed ? b : a);
  return {
    mistakes: merge(state.mistakes, dated(knowledge.mistakes), 'signature', sameMistake),
    notes: merge(state.notes, dated(knowledge.notes), 'id', sameNote),
    exemplars: merge(state.exemplars, dated(knowledge.exemplars), 'task', (a, b) => (b.at > a.at ? b : a)),
    tools: merge(state.tools, dated(knowledge.tools), 'name', larger),
    models: merge(state.models, dated(knowledge.models), 'name', larger),
  };
}

function sameMistake(a: Mistake, b: Mistake): Mistake {
  const at = Math.max(a.at, b.at);
  const [older, newer] = b.fix && (!a.fix || b.fix.at > a.fix.at) ? [a.fix, b.fix] : [b.fix, a.fix];
  return {
    ...(b.at > a.at ? b : a),
    count: Math.max(a.count, b.count),
    weight: Math.max(weightAt(a, at), weightAt(b, at)),
    ...(newer && { fix: betterFix(older, newer) }),
  };
}

function sameNote(a: Note, b: Note): Note {
  return { ...(a.source === 'operator' ? a : b), at: Math.max(a.at, b.at) };
}

function summed(a: Tally, b: Tally): Tally {
  return { ...b, ok: add(a.ok, b.ok), failed: add(a.failed, b.failed), ms: add(a.ms, b.ms) };
}

function add(a: number, b: number): number {
  return Math.min(a + b, MAX_AMOUNT);
}

/** Puts each incoming entry last, combined with the one of the same identity. */
function merge<Entry>(
  held: Entry[],
  incoming: Entry[],
  identity: keyof Entry,
  combine: (held: Entry, incoming: Entry) => Entry = (_held, entry) => entry,
): Entry[] {
  const entries = new Map<unknown, Entry>();
  for (const entry of held) entries.set(entry[identity], entry);
  for (const entry of incoming) {
    const same = entries.get(entry[identity]);
    entries.delete(entry[identity]);
    entries.set(entry[identity], same ? combine(same, entry) : entry);
  }
  return [...entries.values()];
}
