import { type GGUFTypedMetadata, GGUFValueType, serializeGgufMetadata } from '@huggingface/gguf';
import { z } from 'zod';

const ALIGNMENT = 32;
export const TENSOR_TYPE = { F32: 0, Q8_0: 8 } as const;
const FILE_TYPE_Q8_0 = 7;
const TOKEN_TYPE = { normal: 1, control: 3, userDefined: 4 } as const;
/** llama.cpp's name for the way that SmolLM3 splits text into words. */
const PRE_TOKENIZER = 'smaug-bpe';

const size = z.int().positive();

export const configSchema = z.object({
  model_type: z.literal('smollm3'),
  hidden_size: size,
  intermediate_size: size,
  max_position_embeddings: size,
  num_attention_heads: size,
  num_hidden_layers: size,
  num_key_value_heads: size,
  rms_norm_eps: z.number(),
  rope_theta: z.number(),
  bos_token_id: z.int(),
  eos_token_id: z.int(),
});

export const tokenizerSchema = z.object({
  added_tokens: z.array(z.object({ id: z.int(), content: z.string(), special: z.boolean() })),
  model: z.object({
    vocab: z.record(z.string(), z.int()),
    merges: z.array(z.union([z.string(), z.array(z.string()).transform((pair) => pair.join(' '))])),
  }),
});

interface ModelFacts {
  name: string;
  template: string;
  config: z.infer<typeof configSchema>;
  tokenizer: z.infer<typeof tokenizerSchema>;
}

export interface TensorEntry {
  name: string;
  /** The fastest-changing first, which is the reverse of safetensors. */
  dimensions: number[];
  type: number;
  bytes: number;
}

export function padding(length: number): Buffer {
  return Buffer.alloc((ALIGNMENT - (length % ALIGNMENT)) % ALIGNMENT);
}

/** Everything in a GGUF file before the tensors' values. */
export function ggufHeader(facts: ModelFacts, tensors: TensorEntry[]): Buffer {
  const parts = [serializeGgufMetadata(metadata(facts, tensors.length), { alignment: 1 })];
  let offset = 0;
  for (const { name, dimensions, type, bytes } of tensors) {
    const label = Buffer.from(name);
    parts.push(
      uint64(label.length),
      label,
      uint32(dimensions.length),
      ...dimensions.map(uint64),
      uint32(type),
      uint64(offset),
    );
    offset += bytes + padding(bytes).length;
  }
  const header = Buffer.concat(parts);
  return Buffer.concat([header, padding(header.length)]);
}

function metadata({ name, template, config, tokenizer }: ModelFacts, tensorCount: number): GGUFTypedMetadata {
  const { ARRAY, BOOL, FLOAT32, INT32, STRING, UINT32, UINT64 } = GGUFValueType;
  const architecture: string = config.model_type;
  const { tokens, tokenTypes } = vocabulary(tokenizer);

  const values = {
    'general.architecture': { type: STRING, value: architecture },
    'general.name': { type: STRING, value: name },
    'general.file_type': { type: UINT32, value: FILE_TYPE_Q8_0 },
    'general.quantization_version': { type: UINT32, value: 2 },
    [`${architecture}.block_count`]: { type: UINT32, value: config.num_hidden_layers },
    [`${architecture}.context_length`]: { type: UINT32, value: config.max_position_embeddings },
    [`${architecture}.embedding_length`]: { type: UINT32, value: config.hidden_size },
    [`${architecture}.feed_forward_length`]: { type: UINT32, value: config.intermediate_size },
    [`${architecture}.vocab_size`]: { type: UINT32, value: tokens.length },
    [`${architecture}.attention.head_count`]: { type: UINT32, value: config.num_attention_heads },
    [`${architecture}.attention.head_count_kv`]: { type: UINT32, value: config.num_key_value_heads },
    [`${architecture}.attention.layer_norm_rms_epsilon`]: { type: FLOAT32, value: config.rms_norm_eps },
    [`${architecture}.rope.dimension_count`]: {
      type: UINT32,
      value: config.hidden_size / config.num_attention_heads,
    },
    [`${architecture}.rope.freq_base`]: { type: FLOAT32, value: config.rope_theta },
    'tokenizer.ggml.model': { type: STRING, value: 'gpt2' },
    'tokenizer.ggml.pre': { type: STRING, value: PRE_TOKENIZER },
    'tokenizer.ggml.tokens': { type: ARRAY, subType: STRING, value: tokens },
    'tokenizer.ggml.token_type': { type: ARRAY, subType: INT32, value: tokenTypes },
    'tokenizer.ggml.merges': { type: ARRAY, subType: STRING, value: tokenizer.model.merges },
    'tokenizer.ggml.bos_token_id': { type: UINT32, value: config.bos_token_id },
    'tokenizer.ggml.eos_token_id': { type: UINT32, value: config.eos_token_id },
    'tokenizer.ggml.add_bos_token': { type: BOOL, value: false },
    'tokenizer.chat_template': { type: STRING, value: template },
  };
  return {
    version: { type: UINT32, value: 3 },
    tensor_count: { type: UINT64, value: BigInt(tensorCount) },
    kv_count: { type: UINT64, value: BigInt(Object.keys(values).length) },
    ...values,
  } as GGUFTypedMetadata;
}

/** Tokens by id. An added token that is not special, such as `<tool_call>`, shows in a reply's text. */
function vocabulary({ model, added_tokens }: ModelFacts['tokenizer']): {
  tokens: string[];
  tokenTypes: number[];
} {
  const tokens = Object.entries(model.vocab)
    .sort(([, a], [, b]) => a - b)
    .map(([token]) => token);
  const tokenTypes: number[] = tokens.map(() => TOKEN_TYPE.normal);
  for (const { id, content, special } of added_tokens) {
    tokens[id] = content;
    tokenTypes[id] = special ? TOKEN_TYPE.control : TOKEN_TYPE.userDefined;
  }
  return { tokens, tokenTypes };
}

function uint32(value: number): Buffer {
  return Buffer.from(Uint32Array.of(value).buffer);
}

function uint64(value: number): Buffer {
  return Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
}
