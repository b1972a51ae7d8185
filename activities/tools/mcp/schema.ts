import { canonicalJson, isRecord, type JsonSchema } from '../../../src/core/json.js';
import { resolveRef } from '../../model/protocols/output-schema.js';

const COMBINERS = ['allOf', 'anyOf', 'oneOf'];
const REFUSED_AT_ROOT = new Set([...COMBINERS, '$schema', '$ref', 'not', 'enum', 'if', 'then', 'else']);
const HOLDS_SCHEMAS = new Set([...COMBINERS, 'items', 'prefixItems', 'additionalProperties']);
const HOLDS_NAMED_SCHEMAS = new Set(['properties', 'patternProperties', '$defs', 'definitions']);

/**
 * A copy that providers accept: a plain object at the root, `properties` on every object and `items`
 * on every array. It may admit more than the original, which is why calls are checked against that.
 */
export function offeredSchema(schema: JsonSchema): JsonSchema {
  if (schema.type !== undefined && ![schema.type].flat().includes('object')) {
    throw new Error('its input is not an object');
  }
  const certain = partsOf(schema, schema, ['allOf']);
  const required = [
    ...new Set(certain.flatMap((part) => (Array.isArray(part.required) ? part.required : []))),
  ];
  const root = Object.fromEntries(Object.entries(schema).filter(([key]) => !REFUSED_AT_ROOT.has(key)));
  const properties = { ...mergedProperties(partsOf(schema, schema, COMBINERS)), ...propertiesOf(schema) };
  return completed({ ...root, type: 'object', properties, ...(required.length > 0 && { required }) });
}

/** The schema and those it is made of, through `$ref` and the given combiners. */
function partsOf(
  schema: unknown,
  root: JsonSchema,
  combiners: string[],
  seen = new Set<unknown>(),
): JsonSchema[] {
  if (!isRecord(schema) || seen.has(schema)) return [];
  seen.add(schema);
  const inner = [resolveRef(schema.$ref, root), ...combiners.flatMap((key) => schema[key])];
  return [schema, ...inner.flatMap((part) => partsOf(part, root, combiners, seen))];
}

function propertiesOf(schema: JsonSchema): JsonSchema {
  return isRecord(schema.properties) ? schema.properties : {};
}

function mergedProperties(parts: JsonSchema[]): JsonSchema {
  const forms = new Map<string, Map<string, unknown>>();
  for (const [name, form] of parts.flatMap((part) => Object.entries(propertiesOf(part)))) {
    forms.set(name, (forms.get(name) ?? new Map<string, unknown>()).set(canonicalJson(form), form));
  }
  return Object.fromEntries(
    [...forms].map(([name, distinct]) => {
      const anyOf = [...distinct.values()];
      return [name, anyOf.length === 1 ? anyOf[0] : { anyOf }];
    }),
  );
}

function completed(schema: JsonSchema): JsonSchema {
  const each = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(each) : isRecord(value) ? completed(value) : value;
  const copy = { ...schema };
  for (const [key, value] of Object.entries(schema)) {
    if (HOLDS_SCHEMAS.has(key)) copy[key] = each(value);
    if (HOLDS_NAMED_SCHEMAS.has(key) && isRecord(value)) {
      copy[key] = Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, each(inner)]));
    }
  }
  const types = [schema.type].flat();
  if (types.includes('object')) copy.properties ??= {};
  if (types.includes('array')) copy.items ??= {};
  return copy;
}
