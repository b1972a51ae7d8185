import type { Reply } from './reply.js';

/** Formats the pieces of a chat completion response, as one JSON body or as server-sent events. */
interface Wire {
  contentType: string;
  /** Filler that clients ignore. It keeps their connection from timing out during a slow reply. */
  keepAlive: string;
  text(text: string): string;
  end(reply: Reply): string;
  error(message: string): string;
}

export function errorBody(code: number, type: string, message: string, more: object = {}): object {
  return { error: { code, type, message, ...more } };
}

export function jsonWire(model: string, promptTokens: number): Wire {
  return {
    contentType: 'application/json',
    keepAlive: '\n',
    text: () => '',
    end: (reply) =>
      JSON.stringify({
        ...envelope('chat.completion', model),
        choices: [
          {
            index: 0,
            message: { role: 'assistant', content: reply.text },
            finish_reason: reply.finishReason,
          },
        ],
        usage: usage(promptTokens, reply),
      }),
    error: (message) => JSON.stringify(errorBody(500, 'server_error', message)),
  };
}

export function eventWire(model: string, promptTokens: number): Wire {
  const head = envelope('chat.completion.chunk', model);
  const event = (data: object): string => `data: ${JSON.stringify(data)}\n\n`;
  const chunk = (content: string, finish: string | null): string =>
    event({ ...head, choices: [{ index: 0, delta: { role: 'assistant', content }, finish_reason: finish }] });
  return {
    contentType: 'text/event-stream',
    keepAlive: ': keep-alive\n\n',
    text: (text) => chunk(text, null),
    end: (reply) =>
      `${chunk('', reply.finishReason)}${event({ ...head, choices: [], usage: usage(promptTokens, reply) })}data: [DONE]\n\n`,
    error: (message) => event(errorBody(500, 'server_error', message)),
  };
}

function envelope(object: string, model: string): object {
  return { id: `chatcmpl-${crypto.randomUUID()}`, object, created: Math.floor(Date.now() / 1000), model };
}

function usage(promptTokens: number, { outputTokens, cachedTokens }: Reply): object {
  return {
    prompt_tokens: promptTokens,
    completion_tokens: outputTokens,
    total_tokens: promptTokens + outputTokens,
    prompt_tokens_details: { cached_tokens: cachedTokens },
  };
}
