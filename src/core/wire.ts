import { isRecord, parseJson, wellFormed, type Json, type JsonObject } from './json.js';
import type { AssistantMessage, Message } from './messages.js';
import type { Dialect } from './model.js';
import { digest } from './text.js';

/** The dialect flags that change a prompt. Histories hold them, so none may change its meaning. */
export type WireFlag =
  | 'null_content'
  | 'fill_content'
  | 'fill_reasoning'
  | 'no_reasoning'
  | 'no_extra_content'
  | 'short_ids'
  | 'no_cache';

type Has = (flag: WireFlag) => boolean;

const FILLER = '(empty)';

/** The prompt exactly as the endpoint received it. */
export function asSent(messages: readonly Message[], dialect: Dialect): { messages: Json[]; system?: Json } {
  const has: Has = (flag) => dialect.flags?.includes(flag) ?? false;
  return wellFormed(
    dialect.protocol === 'anthropic'
      ? forAnthropic(messages, has)
      : { messages: messages.map((message) => forOpenAi(message, has)) },
  );
}

function forOpenAi(message: Message, has: Has): JsonObject {
  const idOf = (id: string): string => (has('short_ids') ? shortId(id) : id);
  const mustFill = has('null_content') || has('fill_content');
  const content = mustFill && !message.content.trim() ? FILLER : message.content;
  if (message.role === 'tool') return { role: 'tool', tool_call_id: idOf(message.tool_call_id), content };
  const sent: JsonObject = { role: message.role, content };
  if (message.role !== 'assistant') return sent;

  const echo = (from: JsonObject | undefined, key: string, unless: WireFlag): JsonObject =>
    from?.[key] === undefined || has(unless) ? {} : { [key]: from[key] };
  if (message.tool_calls?.length) {
    if (content !== message.content && !has('fill_content')) sent.content = null;
    sent.tool_calls = message.tool_calls.map((call) => ({
      id: idOf(call.id),
      type: 'function',
      function: { name: call.function.name, arguments: call.function.arguments },
      ...echo(call.echo, 'extra_content', 'no_extra_content'),
    }));
  }
  if (has('fill_reasoning') && !has('no_reasoning')) sent.reasoning_content = '';
  if (!message.echo) return sent;
  return {
    ...sent,
    ...echo(message.echo, 'reasoning_content', 'no_reasoning'),
    ...echo(message.echo, 'reasoning', 'no_reasoning'),
    ...echo(message.echo, 'reasoning_details', 'no_reasoning'),
    ...echo(message.echo, 'extra_content', 'no_extra_content'),
  };
}

/**
 * Only the system prompt carries a cache mark. The request's own `cache_control` marks the end of
 * the conversation, so that no message changes from one turn to the next.
 */
function forAnthropic(messages: readonly Message[], has: Has): { messages: Json[]; system?: Json } {
  const system: JsonObject[] = [];
  const turns: { role: 'user' | 'assistant'; content: Json[] }[] = [];
  for (const message of messages) {
    if (message.role === 'system' && turns.length === 0) {
      system.push(...textBlocks(message.content));
      continue;
    }
    const role = message.role === 'assistant' ? 'assistant' : 'user';
    const content = blocksOf(message, has);
    const last = turns.at(-1);
    if (last?.role === role) last.content.push(...content);
    else if (content.length > 0) turns.push({ role, content });
  }
  const end = system.at(-1);
  if (!end) return { messages: turns };
  if (!has('no_cache')) end.cache_control = { type: 'ephemeral' };
  return { messages: turns, system };
}

function blocksOf(message: Message, has: Has): Json[] {
  if (message.role === 'assistant') return assistantBlocks(message, has);
  const text = message.content.trim() ? message.content : FILLER;
  return message.role === 'tool'
    ? [{ type: 'tool_result', tool_use_id: anthropicId(message.tool_call_id), content: text }]
    : textBlocks(text);
}

function assistantBlocks({ content, tool_calls = [], echo }: AssistantMessage, has: Has): Json[] {
  const blocks: Json[] = textBlocks(content);
  for (const { id, function: call } of tool_calls) {
    blocks.push({
      type: 'tool_use',
      id: anthropicId(id),
      name: call.name,
      input: parseJson(call.arguments) ?? {},
    });
  }
  const thinking = has('no_reasoning') || !Array.isArray(echo?.thinking) ? [] : echo.thinking;
  // `at` is the block's place in the original reply, which its signature may cover.
  for (const item of thinking) if (isRecord(item)) blocks.splice(Number(item.at), 0, item.block ?? null);
  return blocks;
}

function textBlocks(text: string): JsonObject[] {
  return text.trim() ? [{ type: 'text', text }] : [];
}

/** After a fallback, a conversation holds ids that another provider made. */
function anthropicId(id: string): string {
  return /^[\w-]+$/.test(id) ? id : shortId(id);
}

function shortId(id: string): string {
  return /^[a-zA-Z0-9]{9}$/.test(id) ? id : digest(id).slice(0, 9);
}
