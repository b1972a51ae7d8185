import { milliseconds } from '../../src/core/duration.js';
import type { JsonObject } from '../../src/core/json.js';
import { ModelError, type Completion } from '../../src/core/model.js';
import { oneLine } from '../../src/core/text.js';
import { classify } from './transport/classify.js';
import { Draft } from './reply/draft.js';
import { exchange } from './transport/exchange.js';
import { loadProtocol } from './protocols/index.js';
import type { Call, Protocol } from './protocols/protocol.js';
import { isOneOff, quirkFor, type Quirk } from './protocols/quirks.js';
import { readReply } from './reply/reply.js';
import { ServerError } from './transport/server-error.js';
import { lowCountWarning, usageOf } from './usage.js';
import { visibleText } from './reply/visible-text.js';

const STREAM_SILENCE_MS = 120_000;
const SLOW_SILENCE_MS = 600_000;

export interface Watcher {
  signal: AbortSignal;
  /** The text so far, without the model's thinking. */
  onText?(textSoFar: string): void;
}

/**
 * One attempt at a call. A request refused for a parameter is sent again at once without it, and
 * `learnt` gains the change only when that worked.
 */
export async function attempt(
  call: Call,
  learnt: Set<Quirk>,
  watcher: Watcher,
  startOver: boolean = false,
): Promise<Completion> {
  const protocol = await loadProtocol(call.endpoint);
  const quirks = startOver ? [] : [...learnt];
  const mayBeStale = quirks.length > 0;
  const lasting: Quirk[] = [];
  for (;;) {
    const body = protocol.body(call, quirks);
    const draft = new Draft();
    try {
      await receive(protocol, call, body, draft, watcher);
    } catch (error) {
      if (!(error instanceof ServerError)) throw error;
      // OpenAI reports a cap that was used up by reasoning as an error.
      draft.cut = error.status === 400 && /output limit was reached/.test(error.message);
      if (!draft.cut) {
        const quirk = draft.started ? undefined : quirkFor(error, body, quirks);
        if (!quirk) {
          const fault = classify(error, call.endpoint, draft.started);
          if (!mayBeStale || error.status !== 400 || fault.kind !== 'blocked') throw fault;
          // The server behind the address may have changed, and now refuse what it once asked for.
          learnt.clear();
          return attempt(call, learnt, watcher, true);
        }
        quirks.push(quirk);
        if (!isOneOff(error)) lasting.push(quirk);
        continue;
      }
    }
    for (const quirk of lasting) learnt.add(quirk);
    return completionOf(draft, call, quirks);
  }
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
  const slow = provider === 'local' || provider === 'ollama' || !body.stream;
  let shown = 0;
  const showText = (): void => {
    // Long text is shown less often, which keeps the work linear.
    if (!watcher.onText || draft.text.length <= shown + (shown >> 8)) return;
    shown = draft.text.length;
    const { text } = visibleText(draft.text, call.stop);
    if (text) watcher.onText(text);
  };
  try {
    const end = await exchange(endpoint, {
      send: (options) => protocol.post(endpoint, body, options),
      onEvent: protocol.reader(draft),
      progress() {
        showText();
        return draft.full ? Infinity : draft.bytes;
      },
      timeoutMs: timeout ? milliseconds(timeout) : slow ? SLOW_SILENCE_MS : STREAM_SILENCE_MS,
      signal: watcher.signal,
    });
    draft.full ||= end === 'oversized';
    draft.finished ||= end !== 'stopped';
  } catch (error) {
    // Once the message is whole, only its usage can be missing.
    if (!(draft.finished && error instanceof ModelError)) throw error;
  }
  if (draft.full) return;
  if (!draft.finished)
    throw new ModelError('retryable', `The reply from ${endpoint.url} stopped before its end.`, {
      lost: true,
    });
  if (!draft.started) throw new ModelError('retryable', `${endpoint.url} answered with no message.`);
}

async function completionOf(draft: Draft, call: Call, quirks: Quirk[]): Promise<Completion> {
  const reply = await readReply(draft, call);
  const warning = lowCountWarning(draft.tokens.input, Boolean(reply.message.tool_calls), call);
  return {
    ...reply,
    usage: await usageOf(draft, call),
    model: draft.model ? oneLine(draft.model, 200) : call.model,
    dialect: { protocol: call.endpoint.protocol, ...(quirks.length > 0 && { flags: quirks.toSorted() }) },
    ...(warning && { warnings: [warning] }),
  };
}
