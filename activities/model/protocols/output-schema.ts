import { isRecord, type JsonObject, type JsonSchema, resolveRef } from '../../../src/core/json.js';

/** The property that holds a value which is not an object, since a root must be one. */
export const WRAPPER = 'value';

const MAX_NODES = 2000;
const MAX_DEPTH = 20;
const BOUNDS = ['minimum', 'maximum', 'minItems', 'maxItems'];
/** Closing an object or an array that uses these would forbid valid answers. */
const OPEN_ENDED = ['allOf', 'if', 'patternProperties', 'prefixItems', 'dependentSchemas'];

/** A schema with no references, in the subset that constrained decoding can follow. */
export interface Shape {
  /** The original keywords of this node. */
  keywords: JsonSchema;
  properties?: [name: string, shape: Shape, required: boolean][];
  items?: Shape;
  anyOf?: Shape[];
}

/** The schema to hold a reply to, or undefined where the provider cannot express it. */
export function outputSchema(schema: JsonSchema, protocol: 'openai' | 'anthropic'): JsonObject | undefined {
  const shape = shapeOf(schema);
  if (!shape) return undefined;
  const wrapped: Shape = { keywords: { type: 'object' }, properties: [[WRAPPER, shape, true]] };
  return render(shape.keywords.type === 'object' ? shape : wrapped, protocol === 'openai');
}

/** Undefined for a schema that is recursive or leaves some value free. */
export function shapeOf(root: JsonSchema): Shape | undefined {
  let nodes = 0;
  let possible = true;
  const impossible = (): Shape => {
    possible = false;
    return { keywords: {} };
  };
  function visit(node: unknown, depth: number): Shape {
    if (!possible || !isRecord(node) || ++nodes > MAX_NODES || depth > MAX_DEPTH) return impossible();
    if (OPEN_ENDED.some((key) => key in node)) return impossible();
    const { $ref, anyOf, oneOf, ...keywords } = node;
    const inner = (child: unknown): Shape => visit(child, depth + 1);
    if ($ref) {
      const target = resolveRef($ref, root);
      return target && !keywords.properties ? inner({ ...target, ...keywords }) : impossible();
    }
    const union = anyOf ?? oneOf;
    if (Array.isArray(union)) {
      return keywords.type ? impossible() : { keywords, anyOf: union.map(inner) };
    }
    const literals = 'const' in keywords ? [keywords.const] : keywords.enum;
    if (Array.isArray(literals)) {
      const types = [...new Set(literals.map((value) => (value === null ? 'null' : typeof value)))];
      if (types.includes('object')) return impossible();
      return { keywords: { type: types.length > 1 ? types : types[0], ...keywords, enum: literals } };
    }
    if (!keywords.type) return impossible();
    const types = [keywords.type].flat();
    const shape: Shape = { keywords, items: types.includes('array') ? inner(keywords.items) : undefined };
    if (!types.includes('object')) return shape;
    const { properties, required = [], additionalProperties } = keywords;
    if (!isRecord(properties) || !Array.isArray(required) || additionalProperties) return impossible();
    const free = Object.keys(properties).length === 0 && additionalProperties !== false;
    if (free || required.some((name: string) => !(name in properties))) return impossible();
    shape.properties = Object.entries(properties).map(([name, child]) => [
      name,
      inner(child),
      required.includes(name),
    ]);
    return shape;
  }
  const shape = visit(root, 0);
  return possible ? shape : undefined;
}

export function allowsNull({ keywords, anyOf }: Shape): boolean {
  if (anyOf) return anyOf.some(allowsNull);
  return Array.isArray(keywords.enum)
    ? keywords.enum.includes(null)
    : [keywords.type].flat().includes('null');
}

/** OpenAI's strict mode has bounds but no optional properties; Anthropic has the reverse. */
function render({ keywords, properties, items, anyOf }: Shape, strict: boolean): JsonObject {
  const kept = ['type', 'description', 'enum', ...(strict ? BOUNDS : [])].filter((key) => key in keywords);
  const schema = Object.fromEntries(kept.map((key) => [key, keywords[key]])) as JsonObject;
  if (anyOf) schema.anyOf = anyOf.map((choice) => render(choice, strict));
  if (items) schema.items = render(items, strict);
  if (!properties) return schema;
  const rendered = properties.map(([name, shape, required]): [string, JsonObject] => {
    const own = render(shape, strict);
    return [name, strict && !required && !allowsNull(shape) ? { anyOf: [own, { type: 'null' }] } : own];
  });
  const required = properties.filter(([, , needed]) => strict || needed).map(([name]) => name);
  return { ...schema, properties: Object.fromEntries(rendered), required, additionalProperties: false };
}
