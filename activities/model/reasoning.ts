// Services sign or encrypt a model's reasoning, and refuse it where it no longer belongs. So each reply
// notes the origin of its reasoning, and a request leaves out what has gone stale.
import { createHash } from 'node:crypto';
import type { Call } from './protocols/index.js';

/** These speak Anthropic's protocol, bind nothing, and want all of their thinking back. */
const UNBOUND = /deepseek|kimi|minimax|glm|qwen|mimo/i;

export interface Lineage {
  /** The first message whose reasoning is still good. Dropping a leading run of it is allowed; a gap is not. */
  reasoningFrom: number;
  /** The origin of the reply to this request. */
  origin: string;
}

/** OpenAI binds reasoning to its model. Claude also binds it to the tools and to every earlier message. */
export function lineageOf({ endpoint, model, messages, tools, withheldTools }: Call): Lineage {
  const bindsPrompt = endpoint.protocol === 'anthropic' && !UNBOUND.test(model);
  const hash = createHash('sha256').update(model);
  const origin = (): string => hash.copy().digest('hex').slice(0, 16);
  if (bindsPrompt) hash.update(JSON.stringify(tools?.length ? tools : (withheldTools ?? [])));

  let reasoningFrom = 0;
  for (const [index, message] of messages.entries()) {
    const echo = message.role === 'assistant' ? message.echo : undefined;
    const goesBack =
      endpoint.protocol === 'anthropic' ? echo?.thinking : endpoint.protocol === 'responses' && echo?.items;
    if (echo?.restart) reasoningFrom = index;
    if (goesBack && echo?.origin && echo.origin !== origin()) reasoningFrom = index + 1;
    if (bindsPrompt) hash.update(JSON.stringify({ ...message, echo: undefined }));
  }
  return { reasoningFrom, origin: origin() };
}
