import { Template } from '@huggingface/jinja';
import type { Conversation } from './chat-request.js';

/** A Unicode noncharacter, set aside for a program's own use. */
const CUT = '\ufdd0';

interface ChatFormat {
  template: string;
  bos: string;
  eos: string;
  /** Such as `<|im_end|>`. */
  controlTokens: string[];
}

/**
 * Renders a conversation as pieces to tokenize one by one. A control token inside a message is cut
 * in two, so that a web page or a file cannot end its turn and speak as the system.
 */
export function promptRenderer({
  template,
  bos,
  eos,
  controlTokens,
}: ChatFormat): (conversation: Conversation) => string[] {
  const compiled = new Template(template);
  const escaped = controlTokens.map((token) => token.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  const control = new RegExp(escaped.join('|') || '(?!)', 'g');
  const defuse = (value: unknown): unknown => {
    if (typeof value === 'string') return value.replace(control, (token) => token[0] + CUT + token.slice(1));
    if (Array.isArray(value)) return value.map(defuse);
    if (typeof value !== 'object' || value === null) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [defuse(key), defuse(item)]));
  };
  return ({ messages, tools }) =>
    compiled
      .render({
        messages: defuse(messages),
        ...(tools?.length ? { tools: defuse(tools) } : {}),
        add_generation_prompt: true,
        enable_thinking: false,
        bos_token: bos,
        eos_token: eos,
      })
      .split(CUT);
}
