import { isRecord, parseJson, type Json, type JsonSchema } from '../../../src/core/json.js';
import { schemaFault } from '../../../src/host/json-schema.js';
import { parseLoose, scanJson, unfence } from './loose-json.js';
import { allowsNull, shapeOf, WRAPPER, type Shape } from '../protocols/output-schema.js';
import { NO_JSON } from '../wording.js';

const MAX_CANDIDATES = 8;

/** Finds the JSON in a reply. Strict output modes add a wrapper and nulls; `rewritten` says they were removed. */
export function readJson(
  text: string,
  schema: JsonSchema,
): { json: Json; rewritten: boolean } | { fault: string } {
  let closest = { fault: NO_JSON, length: 0 };
  for (const candidate of candidates(text, schema)) {
    const value = parseLoose(candidate);
    if (value === undefined) continue;
    if (!schemaFault(schema, value)) return { json: value, rewritten: false };
    const json = restored(value, schema);
    const fault = schemaFault(schema, json);
    if (!fault) return { json, rewritten: true };
    if (candidate.length > closest.length) closest = { fault, length: candidate.length };
  }
  return { fault: closest.fault };
}

/** The pieces that may be the answer, likeliest first: fenced before bare, later before earlier. */
function candidates(text: string, schema: JsonSchema): string[] {
  const whole = unfence(text);
  if (parseJson(whole) !== undefined) return [whole];
  if (Array.isArray(schema.enum) && schema.enum.includes(whole)) return [JSON.stringify(whole)];
  const fenced = [...text.matchAll(/^```[\w-]*[^\S\n]*\n([^]*?)(?:^```|$(?![^]))/gm)]
    .slice(-MAX_CANDIDATES)
    .flatMap(([, inside = '']) => (parseJson(inside) === undefined ? spans(inside) : [inside]));
  return [...new Set([...fenced.reverse(), ...spans(text).reverse()])].slice(0, MAX_CANDIDATES);
}

function spans(text: string): string[] {
  const found: string[] = [];
  // Brackets around words are prose, which repair would turn into a list of strings.
  const opening = /\{\s*(?:["'}/]|[\w$]+\s*:)|\[\s*(?:["'{[\]\d-]|true|false|null)/g;
  for (let match = opening.exec(text); match; match = opening.exec(text)) {
    const { end, open } = scanJson(text, match.index);
    if (open !== 'string') found.push(text.slice(match.index, end));
    opening.lastIndex = end;
  }
  return found;
}

function restored(value: Json, schema: JsonSchema): Json {
  const shape = shapeOf(schema);
  if (!shape) return value;
  const wrapped =
    shape.keywords.type !== 'object' && isRecord(value) && Object.keys(value).join() === WRAPPER;
  return withoutForcedNulls(wrapped ? (value[WRAPPER] ?? null) : value, shape, schema);
}

function withoutForcedNulls(value: Json, { anyOf, items, properties }: Shape, root: JsonSchema): Json {
  if (anyOf) {
    const { $schema, $defs, definitions } = root;
    for (const choice of anyOf) {
      const pruned = withoutForcedNulls(value, choice, root);
      if (!schemaFault({ $schema, $defs, definitions, ...choice.keywords }, pruned)) return pruned;
    }
  }
  if (items && Array.isArray(value)) return value.map((item) => withoutForcedNulls(item, items, root));
  if (!properties || !isRecord(value)) return value;
  const copy = new Map(Object.entries(value));
  for (const [name, shape, required] of properties) {
    const item = copy.get(name);
    if (item === null && !required && !allowsNull(shape)) copy.delete(name);
    else if (item) copy.set(name, withoutForcedNulls(item, shape, root));
  }
  return Object.fromEntries(copy);
}
