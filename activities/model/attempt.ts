import { isDeepStrictEqual } from 'node:util';
import { milliseconds } from '../../src/core/duration.js';
import { isRecord, type JsonObject } from '../../src/core/json.js';
import { lostReply, ModelError, type Completion } from '../../src/core/model.js';
import { ceilingOf, completionOf } from './completion.js';
import { lineageOf } from './reasoning.js';
import { classify, contentRefusal, pictureRefusal } from './transport/classify.js';
import { Draft } from './reply/draft.js';
import { exchange } from './transport/exchange.js';
import { PROTOCOLS, type Call, type Protocol } from './protocols/index.js';
import { capQuirk, isOneOff, quirkFor, type Quirk } from './protocols/quirks.js';
import { ServerError } from './transport/server-error.js';
import { visibleText } from './reply/visible-text.js';

const STREAM_SILENCE_MS = 120_000;
const SLOW_SILENCE_MS = 600_000;

export interface Watcher {
  signal: AbortSignal;
  /** The text so far, without the model's thinking. */
  onText?(textSoFar: string): void;
  /** The output tokens so far, thinking and tool calls included. */
  onOutput?(tokens: number): void;
}

/**
 * One attempt at a call. If the server refuses a parameter, the request is changed and sent again at
 * once. A change that worked is added to `learnt`, and later calls start with it.
 */
export async function attempt(asked: Call, learnt: Set<Quirk>, watcher: Watcher): Promise<Completion> {
  const protocol = await PROTOCOLS[asked.endpoint.protocol].load();
  const { reasoningFrom, origin } = lineageOf(asked);
  const quirks = [...learnt];
  const mayBeStale = quirks.length > 0;
  const lasting: Quirk[] = [];
  for (;;) {
    const maxTokens = asked.maxTokens && Math.min(asked.maxTokens, ceilingOf(asked, quirks));
    const call = { ...asked, maxTokens, ...(reasoningFrom > 0 && { reasoningFrom }) };
    const body = withExtras(protocol.body(call, quirks), call.endpoint.settings.body);
    const draft = new Draft();
    try {
      await receive(protocol, call, body, draft, watcher);
    } catch (error) {
      if (!(error instanceof ServerError)) throw withOutput(error, draft);
      if (error.isMisalignment) throw withOutput(classify(error, call.endpoint, draft.started), draft);
      const mayBePicture = call.pictures?.size && (!draft.started || error.codes.includes('image'));
      const refusal = mayBePicture && pictureRefusal(error, call.endpoint);
      if (refusal) throw refusal;
      draft.refusal = contentRefusal(error, call.endpoint);
      // OpenAI reports a cap that was used up by reasoning as an error.
      draft.cut = error.status === 400 && /output limit was reached/.test(error.message);
      if (!draft.cut && !draft.refusal) {
        const lowerCap =
          maxTokens && !call.endpoint.settings.maxTokens ? capQuirk(error, maxTokens) : undefined;
        const quirk = draft.started ? undefined : (lowerCap ?? quirkFor(error, body, quirks));
        // What the agent file asks for is laid over every change, and sending the same again would not help.
        const changed =
          quirk && withExtras(protocol.body(call, [...quirks, quirk]), call.endpoint.settings.body);
        if (!quirk || (!lowerCap && isDeepStrictEqual(changed, body))) {
          const fault = classify(error, call.endpoint, draft.started);
          if (!mayBeStale || error.status !== 400 || fault.kind !== 'blocked') throw withOutput(fault, draft);
          // The server behind the address may have changed, and now refuse what it once asked for.
          learnt.clear();
          return attempt(asked, learnt, watcher);
        }
        quirks.push(quirk);
        if (lowerCap || !isOneOff(error)) lasting.push(quirk);
        continue;
      }
    }
    for (const quirk of lasting) learnt.add(quirk);
    const restart = quirks.includes('no_reasoning') && !learnt.has('no_reasoning');
    return completionOf(draft, call, quirks, { origin, restart });
  }
}

/** The agent file's `body` over a request. Objects merge, as one may hold both its fields and ours. */
function withExtras(body: JsonObject, extras: JsonObject = {}): JsonObject {
  const merged = { ...body };
  for (const [key, extra] of Object.entries(extras)) {
    const own = body[key];
    merged[key] = isRecord(own) && isRecord(extra) ? withExtras(own, extra) : extra;
  }
  return merged;
}

/** A server charges for what it wrote before the reply was lost. */
function withOutput(error: unknown, { outputTokens }: Draft): unknown {
  if (error instanceof ModelError && error.details.lost && outputTokens > 0)
    error.details.outputTokens = outputTokens;
  return error;
}

async function receive(
  protocol: Protocol,
  call: Call,
  body: JsonObject,
  draft: Draft,
  watcher: Watcher,
): Promise<void> {
  const { endpoint } = call;
  const { provider, timeout } = endpoint.settings;
  // OpenAI's protocols send nothing, not even pings, while a model reasons.
  const silent = !body.stream || (call.thinks && endpoint.protocol !== 'anthropic');
  const slow = provider === 'local' || provider === 'ollama' || silent;
  let shown = 0;
  const showText = (): void => {
    // Each update scans the whole text, so long text is shown less often.
    if (!watcher.onText || draft.text.length <= shown + (shown >> 8)) return;
    shown = draft.text.length;
    const { text } = visibleText(draft.text, call.stop);
    if (text) watcher.onText(text);
  };
  try {
    const end = await exchange(endpoint, {
      send: (options) => protocol.post(body, options),
      onEvent: protocol.reader(draft),
      progress() {
        showText();
        watcher.onOutput?.(draft.outputTokens);
        return draft.full ? Infinity : draft.bytes;
      },
      timeoutMs: timeout ? milliseconds(timeout) : slow ? SLOW_SILENCE_MS : STREAM_SILENCE_MS,
      signal: watcher.signal,
    });
    draft.full ||= end === 'oversized';
    draft.finished ||= end !== 'stopped';
  } catch (error) {
    // A connection that breaks after the end of the message has lost only the usage figures.
    if (!(draft.finished && error instanceof ModelError)) throw error;
  }
  if (draft.full) return;
  if (!draft.finished) throw lostReply(`The reply from ${endpoint.url} stopped before its end.`);
  if (!draft.started) throw new ModelError('retryable', `${endpoint.url} answered with no message.`);
}
