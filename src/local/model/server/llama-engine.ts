import { rm } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { pathToFileURL } from 'node:url';
import PQueue from 'p-queue';
import type { JsonSchema } from '../../../core/json.js';
import type { Engine } from './engine.js';
import { grammarSchema } from './grammar-schema.js';
import type { Context, LlamaModule, Model } from './llama-types.js';
import { Lockstep } from './lockstep.js';
import { PrefixCache } from './prefix-cache.js';
import { promptRenderer } from './prompt.js';
import type { ServerSettings } from './settings.js';

/** Each token of context takes 70 to 200 KB of memory in the default models. */
const MAX_CONTEXT_TOKENS = 16_384;
/** A cancel takes effect only between batches of the prompt, so they are small on a slow CPU. */
const BATCH_TOKENS = { cpu: 128, gpu: 512 };
const CONTROL_TOKEN_TYPE = 3;
const MAX_TOKENS_A_CHARACTER = 4;

export async function loadEngine(settings: ServerSettings): Promise<Engine> {
  const runtime = (await import(pathToFileURL(settings.runtime).href)) as LlamaModule;
  const gpu = process.platform === 'darwin' ? 'auto' : false;
  const llama = await runtime.getLlama({ gpu, build: 'never', progressLogs: false });
  // The default is at least four threads, which spin against each other on fewer cores.
  llama.maxThreads = Math.max(1, Math.min(llama.cpuMathCores, availableParallelism()));
  const model = await llama.loadModel({ modelPath: settings.path });
  const tokenize = tokenizerOf(model, settings.template);
  const batchSize = llama.gpu ? BATCH_TOKENS.gpu : BATCH_TOKENS.cpu;
  const context = await model.createContext({
    contextSize: { max: Math.min(model.trainContextSize, MAX_CONTEXT_TOKENS) },
    batchSize,
    sequences: settings.parallel,
    // On a CPU, flash attention is the slower way.
    ...(!llama.gpu && { flashAttention: false }),
  });
  if (settings.parallel > 1) sampleInTurn(context);
  await rm(settings.prefixFolder, { recursive: true, force: true });
  const lockstep = new Lockstep();
  const idle = Array.from({ length: settings.parallel }, (_, id) => {
    const sequence = context.getSequence();
    return { id, sequence, prefixes: new PrefixCache(sequence, settings.prefixFolder, context.contextSize) };
  });

  async function constraint(schema: JsonSchema): Promise<object> {
    const { grammar: text } = await llama.createGrammarForJsonSchema(grammarSchema(schema));
    // Without the blank lines that this grammar demands after the value, the model ends its turn there.
    // One line break stays allowed: it is a part of the token with which SmolLM3 closes a call.
    const grammar = await llama.createGrammar({
      grammar: text.replace(String.raw` "\n\n\n\n" [\n]*`, String.raw` "\n"?`),
    });
    return new runtime.LlamaGrammarEvaluationState({ model, grammar });
  }

  return {
    parallel: settings.parallel,
    contextTokens: context.contextSize,
    tokenize,
    async *generate({ prompt: given, written, temperature, schema, signal, onReuse }) {
      const prompt = written ? [...given, ...model.tokenize(written, false)] : given;
      idle.sort((a, b) => b.prefixes.known(prompt) - a.prefixes.known(prompt) || a.id - b.id);
      const slot = idle.shift()!;
      const { id, sequence, prefixes } = slot;
      try {
        const grammarEvaluationState = schema && (await constraint(schema));
        // The prompt's last token is never taken from the cache: evaluating it yields the reply's first.
        let read = await prefixes.restore(prompt.slice(0, -1));
        onReuse(read);
        for (; prompt.length - read > batchSize; read += batchSize) {
          const batch = prompt.slice(read, read + batchSize);
          await lockstep.step(id, () => sequence.evaluateWithoutGeneratingNewTokens(batch));
          signal.throwIfAborted();
        }
        // The default seed is the time in seconds, so samples started together would be identical.
        const seed = Math.floor(Math.random() * 2 ** 31);
        const tokens = sequence.evaluate(prompt.slice(read), { temperature, seed, grammarEvaluationState });
        yield* decode(model, lockstep.each(id, tokens));
      } finally {
        idle.push(slot);
      }
    },
  };
}

/** Samples one sequence at a time. llama.cpp's sampling takes no lock, so two at once can swap tokens. */
function sampleInTurn({ _ctx: native }: Context): void {
  const sample = native.sampleToken.bind(native);
  const queue = new PQueue({ concurrency: 1 });
  Object.defineProperty(native, 'sampleToken', {
    value: (...args: unknown[]) => queue.add(() => sample(...args)),
  });
}

function tokenizerOf(model: Model, override: string | undefined): Engine['tokenize'] {
  const { chat_template, ggml } = model.fileInfo.metadata.tokenizer;
  const template = override ?? chat_template;
  if (!template) throw new Error('the file has no chat template, so it is not a chat model');
  const { bos, bosString, eosString, shouldPrependBosToken } = model.tokens;
  const render = promptRenderer({
    template,
    bos: bosString ?? '',
    eos: eosString ?? '',
    controlTokens: ggml.tokens.filter((token, id) => token && ggml.token_type?.[id] === CONTROL_TOKEN_TYPE),
  });
  return (conversation) => {
    const tokens = render(conversation).flatMap((piece) => model.tokenize(piece, true));
    return shouldPrependBosToken && bos !== null && tokens[0] !== bos ? [bos, ...tokens] : tokens;
  };
}

async function* decode(model: Model, tokens: AsyncIterable<number>): AsyncGenerator<string> {
  let before: number[] = [];
  let pending: number[] = [];
  for await (const token of tokens) {
    pending.push(token);
    const text = model.detokenize(pending, false, before);
    const midCharacter = text.endsWith('\ufffd') && pending.length < MAX_TOKENS_A_CHARACTER;
    if (!midCharacter) [before, pending] = [pending, []];
    yield midCharacter ? '' : text;
  }
}
