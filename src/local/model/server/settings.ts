import { z } from 'zod';

/** The environment variable that carries the settings, as JSON, to the server's process. */
export const SETTINGS_VARIABLE = 'PERDURE_MODEL_SERVER';

export const settingsSchema = z.object({
  port: z.int(),
  apiKey: z.string(),
  /** The path of node-llama-cpp's module. */
  runtime: z.string(),
  name: z.string(),
  path: z.string(),
  template: z.string().optional(),
  prefixFolder: z.string(),
  /** How many replies it writes side by side. */
  parallel: z.int().positive(),
  idleMs: z.number(),
});

export type ServerSettings = z.infer<typeof settingsSchema>;
