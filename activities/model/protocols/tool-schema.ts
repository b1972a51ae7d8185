import { isRecord, type JsonObject, type JsonSchema } from '../../../src/core/json.js';
import type { ModelRequest } from '../../../src/core/model.js';
import { resolveRef } from './output-schema.js';

const NESTED = ['items', 'additionalProperties', 'anyOf', 'oneOf', 'allOf', 'prefixItems'];
const NAMED = ['properties', '$defs', 'definitions'];

const prepared = new WeakMap<JsonSchema, JsonObject>();

/**
 * The tools to declare. With none on offer, `withEarlier` declares those that the conversation has
 * called, for servers that refuse a call to an undeclared tool in a prompt.
 */
export function declaredTools(
  { tools, messages }: ModelRequest,
  withEarlier: boolean,
): { name: string; description: string; schema: JsonObject }[] {
  if (tools?.length)
    return tools.map(({ name, description, input }) => ({ name, description, schema: toolSchema(input) }));
  if (!withEarlier) return [];
  const calls = messages.flatMap((message) => (message.role === 'assistant' && message.tool_calls) || []);
  const names = new Set(calls.map((call) => call.function.name));
  return [...names].map((name) => ({ name, description: 'No longer available.', schema: toolSchema({}) }));
}

/** A schema that every server takes. It may allow more than the tool does: the tool checks its own input. */
function toolSchema(input: JsonSchema): JsonObject {
  let schema = prepared.get(input);
  if (!schema) {
    const { $schema: _, ...root } = flatRoot(input, input, 0);
    schema = completed({ ...root, type: 'object' }) as JsonObject;
    prepared.set(input, schema);
  }
  return schema;
}

/** Merges a union at the root into one object. */
function flatRoot(schema: JsonSchema, root: JsonSchema, depth: number): JsonSchema {
  const { anyOf, oneOf, allOf, $ref, not: _, ...own } = schema;
  const flat = (list: unknown): JsonSchema[] =>
    Array.isArray(list) && depth < 4
      ? list.filter(isRecord).map((part) => flatRoot(part, root, depth + 1))
      : [];
  const always = [own, ...flat(allOf), ...flat([resolveRef($ref, root)])];
  const choices = [...flat(anyOf), ...flat(oneOf)];
  if (always.length + choices.length === 1) return own;

  const variants = new Map<string, Map<string, unknown>>();
  for (const { properties } of [...always, ...choices]) {
    for (const [name, variant] of Object.entries(isRecord(properties) ? properties : {})) {
      variants.set(
        name,
        (variants.get(name) ?? new Map<string, unknown>()).set(JSON.stringify(variant), variant),
      );
    }
  }
  const properties = [...variants].map(([name, all]) => [
    name,
    all.size > 1 ? { anyOf: [...all.values()] } : [...all.values()][0],
  ]);
  const needs = ({ required }: JsonSchema): unknown[] => (Array.isArray(required) ? required : []);
  const shared = choices
    .flatMap(needs)
    .filter((name) => choices.every((choice) => needs(choice).includes(name)));
  return {
    ...own,
    properties: Object.fromEntries(properties),
    required: [...new Set([...always.flatMap(needs), ...shared])],
  };
}

/** Gives every object its `properties` and every array its `items`. */
function completed(schema: unknown): unknown {
  if (Array.isArray(schema)) return schema.map(completed);
  if (!isRecord(schema)) return schema;
  const copy = { ...schema };
  for (const key of NESTED) if (key in copy) copy[key] = completed(copy[key]);
  for (const key of NAMED) {
    const named = copy[key];
    if (isRecord(named))
      copy[key] = Object.fromEntries(Object.entries(named).map(([name, item]) => [name, completed(item)]));
  }
  const types = [copy.type].flat();
  if (types.includes('object')) copy.properties ??= {};
  if (types.includes('array')) copy.items ||= {};
  return copy;
}
