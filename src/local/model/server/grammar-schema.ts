import { type JsonSchema, isRecord } from '../../../core/json.js';

/** A grammar spells out each repeat and each number, so larger bounds are left to the caller's validation. */
const MAX_SPELLED_OUT = 128;

const ANY_VALUE = {
  oneOf: [
    { type: ['string', 'number', 'boolean', 'null'] },
    { type: 'array' },
    { type: 'object', additionalProperties: true },
  ],
};

/** Restates a JSON Schema in the subset that node-llama-cpp knows: it treats any other schema as `null`. */
export function grammarSchema(schema: unknown): JsonSchema {
  if (!isRecord(schema)) return ANY_VALUE;
  const definitions = schema.$defs ?? schema.definitions;
  return { ...restate(schema), ...(isRecord(definitions) && { $defs: restateEach(definitions) }) };
}

function restate(schema: JsonSchema): JsonSchema {
  const { type, $ref } = schema;
  const choices = schema.anyOf ?? schema.oneOf;
  if (typeof $ref === 'string') return { $ref: $ref.replace('#/definitions/', '#/$defs/') };
  if ('const' in schema) return { const: schema.const };
  if (Array.isArray(schema.enum)) return { enum: schema.enum };
  if (isRecord(schema.properties) && (type ?? 'object') === 'object')
    return { type: 'object', properties: restateEach(schema.properties) };
  if (Array.isArray(choices)) return { oneOf: choices.map(grammarSchema) };
  if (Array.isArray(type)) return { oneOf: type.map((one: unknown) => restate({ ...schema, type: one })) };
  switch (type) {
    case 'object':
      return {
        type,
        additionalProperties:
          schema.additionalProperties !== false && grammarSchema(schema.additionalProperties),
      };
    case 'array':
      return {
        type,
        items: grammarSchema(schema.items),
        ...(Array.isArray(schema.prefixItems) && { prefixItems: schema.prefixItems.map(grammarSchema) }),
        ...smallBounds(schema, 'minItems', 'maxItems'),
      };
    case 'string':
      return { type, ...smallBounds(schema, 'minLength', 'maxLength') };
    case 'integer':
      return integers(schema);
    default:
      return type === undefined ? ANY_VALUE : { type };
  }
}

function restateEach(schemas: Record<string, unknown>): Record<string, JsonSchema> {
  return Object.fromEntries(Object.entries(schemas).map(([name, schema]) => [name, grammarSchema(schema)]));
}

function smallBounds(schema: JsonSchema, ...keys: string[]): JsonSchema {
  return Object.fromEntries(
    keys.filter((key) => Number(schema[key]) <= MAX_SPELLED_OUT).map((key) => [key, schema[key]]),
  );
}

function integers({ minimum, maximum }: JsonSchema): JsonSchema {
  const first = Math.ceil(Number(minimum));
  const count = Math.floor(Number(maximum)) - first + 1;
  return count > 0 && count <= MAX_SPELLED_OUT
    ? { enum: Array.from({ length: count }, (_, i) => first + i) }
    : { type: 'integer' };
}
