import { attachmentsIn } from './attachments.js';
import type { Message } from './messages.js';
import { utf8Length } from './text.js';
import type { ToolSpec } from './tools.js';

const BYTES_PER_TOKEN = 4;
const TOKENS_PER_MESSAGE = 4;
/** What a picture takes when it is only described. Showing it is counted apart, since that depends on the model. */
const TOKENS_PER_DESCRIPTION = 25;

/** An estimate that needs no tokenizer. Counting bytes keeps it near for other scripts too. */
export function textTokens(text: string): number {
  return Math.ceil(utf8Length(text) / BYTES_PER_TOKEN);
}

export function messageTokens(message: Message): number {
  // Signed or encrypted reasoning costs the tokens that it was made of, whatever its bytes.
  if (message.role === 'assistant' && typeof message.echo?.tokens === 'number')
    return messageTokens({ ...message, echo: undefined }) + message.echo.tokens;
  const extra =
    message.role === 'assistant' && (message.tool_calls || message.echo)
      ? JSON.stringify([message.tool_calls, message.echo])
      : '';
  const descriptions = attachmentsIn([message]).length * TOKENS_PER_DESCRIPTION;
  return TOKENS_PER_MESSAGE + descriptions + textTokens(message.content) + textTokens(extra);
}

export function promptTokens(messages: readonly Message[], tools: readonly ToolSpec[] = []): number {
  const specs = tools.map(({ name, description, input }) => JSON.stringify({ name, description, input }));
  return messages.reduce((sum, message) => sum + messageTokens(message), textTokens(specs.join('')));
}
