import { z } from 'zod';
import { isRecord, parseJson } from '../../../core/json.js';

const object = z.record(z.string(), z.unknown());

const content = z
  .union([z.string(), z.array(z.object({ type: z.literal('text'), text: z.string() }))], 'expected text')
  .nullish()
  .transform((value) => (Array.isArray(value) ? value.map(({ text }) => text).join('\n') : (value ?? '')));

/** Chat templates expect a call's arguments as an object. */
const callArguments = z.string().transform((text) => {
  const value = parseJson(text);
  return isRecord(value) ? value : text;
});

const message = z.object({
  role: z
    .enum(['system', 'developer', 'user', 'assistant', 'tool'])
    .transform((role) => (role === 'developer' ? 'system' : role)),
  content,
  tool_call_id: z.string().optional(),
  tool_calls: z
    .array(
      z.object({
        id: z.string().optional(),
        type: z.string().optional(),
        function: z.object({ name: z.string(), arguments: callArguments }),
      }),
    )
    .optional(),
});

export const chatRequestSchema = z.object({
  messages: z.array(message).min(1),
  tools: z.array(z.object({ type: z.literal('function'), function: object })).optional(),
  response_format: z
    .discriminatedUnion('type', [
      z.object({ type: z.literal('text') }),
      z.object({ type: z.literal('json_object') }),
      z.object({ type: z.literal('json_schema'), json_schema: z.object({ schema: object }) }),
    ])
    .optional(),
  stop: z
    .union([z.string(), z.array(z.string())])
    .nullish()
    .transform((stop) => [stop ?? []].flat().filter(Boolean)),
  max_tokens: z.int().positive().nullish(),
  max_completion_tokens: z.int().positive().nullish(),
  temperature: z.number().min(0).max(2).nullish(),
  stream: z.boolean().nullish(),
});

export type ChatRequest = z.infer<typeof chatRequestSchema>;
export type Conversation = Pick<ChatRequest, 'messages' | 'tools'>;
