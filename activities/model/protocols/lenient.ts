import { z } from 'zod';

/** Servers send null, nothing or the wrong type for a field that they don't use. */
export function maybe<Schema extends z.ZodType>(schema: Schema): z.ZodCatch<z.ZodOptional<Schema>> {
  return schema.optional().catch(undefined);
}

export const maybeText = maybe(z.string());
export const maybeCount = maybe(z.int().min(0));
