import { isRecord, type JsonSchema, resolveRef } from './json.js';

/** Guards against a schema that refers to itself without nesting. */
const DEEPEST_REFERENCE = 8;

/**
 * The arguments without each null, at any depth, that stands for "left out". Small models send those, and so do
 * models in a strict mode, where every field must be given. A null that its field takes or requires is kept.
 */
export function withoutNulls(args: unknown, schema: JsonSchema): unknown {
  /** A schema, and all that it refers to or combines. */
  const partsOf = (part: unknown, depth: number = 0): JsonSchema[] => {
    if (!isRecord(part) || depth > DEEPEST_REFERENCE) return [];
    const inner = [resolveRef(part.$ref, schema), part.anyOf, part.oneOf, part.allOf].flat();
    return [part, ...inner.flatMap((one) => partsOf(one, depth + 1))];
  };

  function clean(value: unknown, schemas: unknown[]): unknown {
    const parts = schemas.flatMap((one) => partsOf(one));
    if (parts.length === 0) return value;
    if (Array.isArray(value)) {
      const itemAt = ({ prefixItems, items }: JsonSchema, index: number): unknown =>
        [prefixItems, items].find(Array.isArray)?.[index] ?? items;
      return value.map((item, index) =>
        clean(
          item,
          parts.map((part) => itemAt(part, index)),
        ),
      );
    }
    if (!isRecord(value)) return value;
    const fitting = parts.filter((part) => !isOtherVariant(part, value));
    const entries = Object.entries(value).flatMap(([key, item]) => {
      const fields = fitting.map((part) => fieldsOf(part)[key]).filter((field) => field !== undefined);
      const others = fitting.map(({ additionalProperties }) => additionalProperties).filter(isRecord);
      if (item !== null) return [[key, clean(item, fields.length > 0 ? fields : others)]];
      const required = fitting.some((part) => [part.required].flat().includes(key));
      // A key that the schema does not name may belong to a map, where null is a value.
      const taken =
        fields.length > 0
          ? fields.some((field) => allowsType('null', field, schema))
          : fitting.every(({ additionalProperties }) => additionalProperties !== false);
      return required || taken ? [[key, null]] : [];
    });
    return Object.fromEntries(entries);
  }
  return clean(args, [schema]);
}

/** Whether a schema lets a value be a string, or null. Where it is not understood, it does. */
export function allowsType(
  wanted: 'string' | 'null',
  schema: unknown,
  root: JsonSchema,
  depth: number = 0,
): boolean {
  if (!isRecord(schema) || depth > DEEPEST_REFERENCE) return true;
  const allows = (part: unknown): boolean => allowsType(wanted, part, root, depth + 1);
  const { type = wanted, enum: values, anyOf, oneOf, allOf, $ref } = schema;
  return (
    [type].flat().includes(wanted) &&
    (!Array.isArray(values) || values.some((value) => (value === null ? 'null' : typeof value) === wanted)) &&
    [anyOf, oneOf].every((choices) => !Array.isArray(choices) || choices.some(allows)) &&
    [allOf, resolveRef($ref, root)].flat().every(allows)
  );
}

function fieldsOf({ properties }: JsonSchema): Record<string, unknown> {
  return isRecord(properties) ? properties : {};
}

/** Whether this is a choice of a tagged union, and the value has another tag. */
function isOtherVariant(part: JsonSchema, value: Record<string, unknown>): boolean {
  return Object.entries(fieldsOf(part)).some(
    ([key, field]) => isRecord(field) && 'const' in field && value[key] != null && value[key] !== field.const,
  );
}
