import type { AssistantMessage } from '../../src/core/messages.js';
import { type Completion, LONGEST_REPLY } from '../../src/core/model.js';
import { oneLine } from '../../src/core/text.js';
import { textTokens } from '../../src/core/tokens.js';
import type { Call } from './protocols/index.js';
import { knownCap, type Quirk } from './protocols/quirks.js';
import type { Draft } from './reply/draft.js';
import { unknownReasonWarning } from './reply/finish-reason.js';
import { readReply } from './reply/reply.js';
import { lowCountWarning, usageOf } from './usage.js';

const NO_REASONING =
  'This model takes tools on chat completions only with its reasoning off, so it was turned off. Set model.api to responses to keep it.';
const NO_TEMPERATURE = 'The server refused model.temperature, so it was not sent.';

/** The highest cap that the agent file and the model allow. */
export function ceilingOf({ endpoint, listing }: Call, quirks: readonly Quirk[]): number {
  return endpoint.settings.maxTokens ?? Math.min(listing?.longestReply ?? LONGEST_REPLY, knownCap(quirks));
}

/** `restart` says that the server refused this conversation's earlier reasoning, so none of it is sent again. */
export async function completionOf(
  draft: Draft,
  call: Call,
  quirks: Quirk[],
  { origin, restart }: { origin: string; restart: boolean },
): Promise<Completion> {
  const { endpoint, maxTokens, reasoningFrom, legacy } = call;
  const reply = await readReply(draft, call);
  const usage = await usageOf(draft, call);
  const { message } = reply;
  if (message.echo?.thinking || message.echo?.items) {
    message.echo.origin = origin;
    if (!legacy && !usage.estimated)
      message.echo.tokens = Math.max(0, usage.outputTokens - visibleTokens(message));
  }
  if (restart) message.echo = { ...message.echo, restart };

  const metCap =
    reply.problem?.kind === 'truncated' && !draft.full && (draft.cut || usage.outputTokens >= maxTokens!);
  const mayGrow = !legacy && metCap && maxTokens !== undefined && maxTokens < ceilingOf(call, quirks);
  const warnings = [
    unknownReasonWarning(draft),
    lowCountWarning(draft.tokens.input, Boolean(message.tool_calls), call),
    quirks.includes('no_reasoning_effort') && call.tools?.length && NO_REASONING,
    quirks.includes('no_temperature') && endpoint.settings.temperature !== undefined && NO_TEMPERATURE,
  ].filter((warning) => typeof warning === 'string');
  return {
    ...reply,
    ...(mayGrow && { cutAt: maxTokens }),
    ...(draft.finishReason && { finishReason: draft.finishReason }),
    usage,
    model: draft.model ? oneLine(draft.model, 200) : call.model,
    dialect: {
      protocol: endpoint.protocol,
      ...(quirks.length > 0 && { flags: quirks.toSorted() }),
      ...(reasoningFrom && { reasoningFrom }),
    },
    ...(warnings.length > 0 && { warnings }),
  };
}

function visibleTokens({ content, tool_calls = [] }: AssistantMessage): number {
  return textTokens(content + tool_calls.map((call) => call.function.arguments).join(''));
}
