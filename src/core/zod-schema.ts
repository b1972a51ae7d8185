import { z } from 'zod';
import { isRecord, type JsonSchema } from './json.js';

/** `instanceof` would miss a schema made by the user's own copy of zod. */
export function isZod(input: unknown): input is z.ZodType {
  return isRecord(input) && '_zod' in input;
}

/** What a model must write to fit a user's zod schema. */
export function jsonSchemaOf(schema: z.ZodType, unrepresentable: 'any' | 'throw' = 'any'): JsonSchema {
  const options: z.core.ToJSONSchemaParams = {
    io: 'input',
    unrepresentable,
    override({ zodSchema, jsonSchema }) {
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      // A named format says in a word what zod's pattern says in hundreds of characters.
      if (jsonSchema.format) delete jsonSchema.pattern;
      // An early zod 4 keeps descriptions in a registry that this copy cannot see.
      const { description } = zodSchema as { description?: string };
      if (description) jsonSchema.description = description;
    },
  };
  // The user's zod may be another version than ours, so its own converter goes first.
  return (schema as Partial<z.ZodType>).toJSONSchema?.(options) ?? z.toJSONSchema(schema, options);
}
