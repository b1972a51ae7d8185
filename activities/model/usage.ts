import { attachmentsIn, pictureTokens } from '../../src/core/attachments.js';
import type { CallUsage } from '../../src/core/model.js';
import { promptTokens, textTokens } from '../../src/core/tokens.js';
import type { Draft } from './reply/draft.js';
import { tariffFor } from './price.js';
import type { Call } from './protocols/index.js';

const MIN_TOKENS_TO_JUDGE = 1000;

export const TOOLS_IGNORED =
  'The server counted too few prompt tokens to have shown the model its tools. Use the react strategy, which needs no tool support, or another model.';
const INPUT_DROPPED =
  "The server counted under half of the prompt's tokens, so it may have dropped input. Set model.contextTokens to its real window, or raise that window.";

/** The server's counts, with an estimate for any that it left out or gave as zero. */
export async function usageOf(draft: Draft, call: Call): Promise<CallUsage> {
  const { tokens, text, reasoning, calls } = draft;
  const tariff = await tariffFor(call.endpoint, call.model, call.listing);
  // A request that is declined before any reply is free.
  if (draft.refusal && !draft.started && !tokens.input)
    return { inputTokens: 0, outputTokens: 0, estimated: true, usd: tariff.price && 0 };
  const written = (): string => text + reasoning + calls.map((made) => made.name + made.arguments).join('');
  const input =
    tokens.input || promptTokens(call.messages, call.tools) + pictureTokens(attachmentsIn(call.messages));
  const output = tokens.output || textTokens(written());
  const estimated = !tokens.input || (!tokens.output && output > 0);
  const cached = Math.min(tokens.cached ?? 0, input);
  const cacheWrites = Math.min(tokens.cacheWrites ?? 0, input - cached);
  return {
    inputTokens: input,
    outputTokens: estimated ? Math.max(output, 1) : output,
    ...(cached > 0 && { cachedTokens: cached }),
    ...(estimated && { estimated }),
    usd: tariff.cost({ input, output, cached, cacheWrites }, draft.serviceTier),
  };
}

/** Some servers drop input or tools with no sign but a low count. */
export function lowCountWarning(
  counted: number | undefined,
  madeCalls: boolean,
  { endpoint, messages, tools }: Call,
): string | undefined {
  if (!counted || endpoint.vendor) return undefined;
  // Counting characters is enough here, and avoids scanning the whole prompt on every turn.
  const prompt = messages.reduce((sum, { content }) => sum + content.length, 0) / 4;
  if (prompt >= MIN_TOKENS_TO_JUDGE && counted < prompt / 2) return INPUT_DROPPED;
  if (!tools?.length || madeCalls || messages.some(({ role }) => role === 'tool')) return undefined;
  const specs = promptTokens([], tools);
  return specs >= prompt && counted < prompt + specs / 3 ? TOOLS_IGNORED : undefined;
}
