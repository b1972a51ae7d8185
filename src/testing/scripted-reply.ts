import type { IncomingHttpHeaders } from 'node:http';
import { z } from 'zod';
import type { JsonSchema } from '../core/json.js';
import type { Message, ToolCall } from '../core/messages.js';
import { digest } from '../core/text.js';
import { messageTokens, promptTokens } from '../core/tokens.js';

/** The body of a chat-completions request, and its headers. */
export interface ScriptedRequest {
  model: string;
  messages: { role: Message['role']; content: string; tool_calls?: ToolCall[]; tool_call_id?: string }[];
  tools?: { type: 'function'; function: { name: string; description?: string; parameters?: JsonSchema } }[];
  response_format?: { type: string; json_schema?: { name: string; strict?: boolean; schema: JsonSchema } };
  stream?: boolean;
  headers: IncomingHttpHeaders;
  [parameter: string]: unknown;
}

interface ScriptedAnswer {
  text?: string;
  /** Sent as its JSON text, in place of `text`. */
  json?: unknown;
  calls?: { name: string; arguments?: object }[];
  delayMs?: number;
  /** Estimated from the request and the reply unless said. */
  usage?: { inputTokens: number; outputTokens: number };
}

/** Text, an answer with calls, an HTTP response, or a stream that starts and never goes on. */
export type ScriptedReply =
  | string
  | ScriptedAnswer
  | { status: number; body?: unknown; headers?: Record<string, string> }
  | { stall: true };

export const requestSchema = z.object({
  model: z.string(),
  messages: z.array(z.object({ role: z.string() })),
  tools: z.array(z.object({ function: z.object({ name: z.string() }) })).optional(),
});

/** The body of the response: server-sent events where the request asked for a stream. */
export function renderAnswer(request: ScriptedRequest, answer: ScriptedAnswer): string {
  const content = answer.json === undefined ? (answer.text ?? '') : JSON.stringify(answer.json);
  const seed = `${request.messages.length} ${JSON.stringify(request.messages.at(-1))}`;
  const calls = answer.calls?.map((call, index): ToolCall => ({
    id: `call_${digest(`${index} ${seed}`)}`,
    type: 'function',
    function: { name: call.name, arguments: JSON.stringify(call.arguments ?? {}) },
  }));
  const message = { role: 'assistant' as const, content, tool_calls: calls?.length ? calls : undefined };
  const input = answer.usage?.inputTokens ?? requestTokens(request);
  const output = answer.usage?.outputTokens ?? messageTokens(message);
  const usage = { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
  const finish_reason = message.tool_calls ? 'tool_calls' : 'stop';
  const head = { id: `chatcmpl-${digest(seed)}`, created: 0, model: request.model };
  if (!request.stream) {
    const choices = [{ index: 0, message, finish_reason }];
    return JSON.stringify({ ...head, object: 'chat.completion', choices, usage });
  }
  const delta = { ...message, tool_calls: message.tool_calls?.map((call, index) => ({ index, ...call })) };
  const events = [
    { choices: [{ index: 0, delta, finish_reason: null }] },
    { choices: [{ index: 0, delta: {}, finish_reason }] },
    { choices: [], usage },
  ].map((chunk) => `data: ${JSON.stringify({ ...head, object: 'chat.completion.chunk', ...chunk })}\n\n`);
  return `${events.join('')}data: [DONE]\n\n`;
}

/** A picture counts as a thousand tokens, however many bytes it has. */
function withoutBytes(key: string, value: unknown): unknown {
  return key === 'image_url' ? ' '.repeat(4000) : value;
}

function requestTokens({ messages, tools = [] }: ScriptedRequest): number {
  // Other clients send content as null or as a list of parts.
  const texts = messages.map((message) =>
    typeof message.content === 'string'
      ? message
      : { ...message, content: JSON.stringify(message.content ?? '', withoutBytes) },
  );
  const specs = tools.map(({ function: { name, description = '', parameters = {} } }) => ({
    name,
    description,
    input: parameters,
  }));
  return promptTokens(texts as Message[], specs);
}
