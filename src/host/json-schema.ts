import { createRequire } from 'node:module';
import type { Ajv, ErrorObject, ValidateFunction } from 'ajv';
import { LRUCache } from 'lru-cache';
import type { JsonSchema } from '../core/json.js';

/** ajv is slow to load, and an agent whose tools have zod inputs never needs it. */
const load: (name: string) => { default: typeof Ajv } = createRequire(import.meta.url);
const OPTIONS = { strict: false, allErrors: true, validateFormats: false, logger: false } as const;
const compiled = new LRUCache<string, ValidateFunction>({ max: 500 });

/** Throws where the schema itself is invalid. */
export function compileSchema(schema: JsonSchema): ValidateFunction {
  const key = JSON.stringify(schema);
  let validate = compiled.get(key);
  if (!validate) {
    const { $schema: draft, ...body } = schema;
    const older = typeof draft === 'string' ? draft.includes('draft-0') : key.includes('"items":[');
    // Each schema gets its own Ajv, because one Ajv refuses two schemas with the same $id.
    validate = new (load(older ? 'ajv' : 'ajv/dist/2020.js').default)(OPTIONS).compile(body);
    compiled.set(key, validate);
  }
  return validate;
}

/** What is wrong with a value, in words that a model can act on; undefined where it fits. */
export function schemaFault(schema: JsonSchema, value: unknown): string | undefined {
  const validate = compileSchema(schema);
  return validate(value) ? undefined : [...new Set(validate.errors?.map(describe))].slice(0, 8).join('; ');
}

function describe({ instancePath, message, params }: ErrorObject): string {
  const named: unknown = params.allowedValues ?? params.additionalProperty;
  const where = instancePath.slice(1).replaceAll('/', '.') || 'the value';
  return `${where} ${message}${named === undefined ? '' : `: ${JSON.stringify(named)}`}`;
}
