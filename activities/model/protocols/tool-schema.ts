import {
  canonicalJson,
  isRecord,
  wellFormed,
  type JsonObject,
  type JsonSchema,
  resolveRef,
} from '../../../src/core/json.js';
import { WITHDRAWN_TOOL } from '../wording.js';
import type { Call } from './index.js';

const COMBINERS = ['allOf', 'anyOf', 'oneOf'];
const REFUSED_AT_ROOT = new Set([...COMBINERS, '$schema', '$ref', 'not', 'enum', 'if', 'then', 'else']);
const HOLDS_SCHEMAS = new Set([...COMBINERS, 'items', 'prefixItems', 'additionalProperties']);
const HOLDS_NAMED_SCHEMAS = new Set(['properties', 'patternProperties', '$defs', 'definitions']);

const offered = new WeakMap<JsonSchema, JsonObject>();

/** Some servers refuse a prompt that calls an undeclared tool. With none on offer, `withEarlier` declares those. */
export function declaredTools(
  { tools, withheldTools, messages }: Call,
  withEarlier: boolean,
): { name: string; description: string; schema: JsonObject }[] {
  const given = tools?.length ? tools : withheldTools;
  if (given?.length)
    return given.map(({ name, description, input }) => ({
      name,
      description: description.toWellFormed(),
      schema: offeredSchema(input),
    }));
  if (!withEarlier) return [];
  const calls = messages.flatMap((message) => (message.role === 'assistant' && message.tool_calls) || []);
  const names = new Set(calls.map((call) => call.function.name));
  return [...names].map((name) => ({ name, description: WITHDRAWN_TOOL, schema: offeredSchema({}) }));
}

/**
 * A copy that every provider accepts: one plain object at the root, `properties` on every object and
 * `items` on every array. It may allow more than the original, so calls are checked against that.
 */
export function offeredSchema(schema: JsonSchema): JsonObject {
  if (!offered.has(schema)) offered.set(schema, wellFormed(completed(flattened(schema)) as JsonObject));
  return offered.get(schema)!;
}

function flattened(root: JsonSchema): JsonSchema {
  const partsOf = (part: unknown, combiners: string[], seen = new Set<unknown>()): JsonSchema[] => {
    if (!isRecord(part) || seen.has(part)) return [];
    seen.add(part);
    const inner = [resolveRef(part.$ref, root), ...combiners.flatMap((key) => part[key])];
    return [part, ...inner.flatMap((each) => partsOf(each, combiners, seen))];
  };
  const requiredBy = (part: unknown): unknown[] =>
    partsOf(part, ['allOf']).flatMap(({ required }) => (Array.isArray(required) ? required : []));
  const choices = partsOf(root, ['allOf']).flatMap(({ anyOf = [], oneOf = [] }) => [anyOf, oneOf].flat());
  const inEveryChoice = requiredBy(choices[0]).filter((name) =>
    choices.every((choice) => requiredBy(choice).includes(name)),
  );
  const required = [...new Set([...requiredBy(root), ...inEveryChoice])];
  const own = Object.fromEntries(Object.entries(root).filter(([key]) => !REFUSED_AT_ROOT.has(key)));
  const properties = { ...mergedProperties(partsOf(root, COMBINERS)), ...(root.properties as JsonSchema) };
  return { ...own, type: 'object', properties, ...(required.length > 0 && { required }) };
}

/** A property that the parts describe in different ways becomes a union of those ways. */
function mergedProperties(parts: JsonSchema[]): JsonSchema {
  const forms = new Map<string, Map<string, unknown>>();
  for (const [name, form] of parts.flatMap(({ properties }) => Object.entries(properties ?? {}))) {
    forms.set(name, (forms.get(name) ?? new Map<string, unknown>()).set(canonicalJson(form), form));
  }
  const union = (anyOf: unknown[]): unknown => (anyOf.length === 1 ? anyOf[0] : { anyOf });
  return Object.fromEntries([...forms].map(([name, distinct]) => [name, union([...distinct.values()])]));
}

function completed(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(completed);
  if (!isRecord(schema)) return schema;
  const copy = { ...schema };
  for (const [key, value] of Object.entries(schema)) {
    if (HOLDS_SCHEMAS.has(key)) copy[key] = completed(value);
    if (HOLDS_NAMED_SCHEMAS.has(key) && isRecord(value))
      copy[key] = Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, completed(inner)]));
  }
  const types = [copy.type].flat();
  if (types.includes('object')) copy.properties ??= {};
  if (types.includes('array')) copy.items ||= {};
  return copy;
}
