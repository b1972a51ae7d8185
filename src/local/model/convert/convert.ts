import { type FileHandle, open, readFile, rename } from 'node:fs/promises';
import { join } from 'node:path';
import type { z } from 'zod';
import { parseInput } from '../../../core/errors.js';
import { parseJson } from '../../../core/json.js';
import { type LocalOptions, progressBar } from '../../progress.js';
import {
  TENSOR_TYPE,
  type TensorEntry,
  configSchema,
  ggufHeader,
  padding,
  tokenizerSchema,
} from './gguf-header.js';
import { q8Size, quantizeQ8, toFloat32 } from './q8.js';
import { type StoredTensor, listTensors, readRows } from './safetensors.js';

const GGUF_NAMES: Record<string, string> = {
  embed_tokens: 'token_embd',
  norm: 'output_norm',
  input_layernorm: 'attn_norm',
  post_attention_layernorm: 'ffn_norm',
  'self_attn.q_proj': 'attn_q',
  'self_attn.k_proj': 'attn_k',
  'self_attn.v_proj': 'attn_v',
  'self_attn.o_proj': 'attn_output',
  'mlp.gate_proj': 'ffn_gate',
  'mlp.up_proj': 'ffn_up',
  'mlp.down_proj': 'ffn_down',
};

interface Conversion {
  /** Holds config.json, tokenizer.json and the shards. */
  folder: string;
  /** The names of the safetensors files that hold the weights. */
  shards: string[];
  target: string;
  name: string;
  template: string;
}

/**
 * Turns a SmolLM3 checkpoint into a Q8_0 GGUF file. It works on one attention head's worth of rows
 * at a time, so it needs little memory and the event loop keeps turning.
 */
export async function convertToGguf(
  { folder, shards, target, name, template }: Conversion,
  options: LocalOptions,
): Promise<void> {
  const config = await readJson(folder, 'config.json', configSchema);
  const tokenizer = await readJson(folder, 'tokenizer.json', tokenizerSchema);
  const headSize = config.hidden_size / config.num_attention_heads;
  const partial = `${target}.partial`;

  const inputs: FileHandle[] = [];
  let output: FileHandle | undefined;
  try {
    for (const shard of shards) inputs.push(await open(join(folder, shard)));
    const stored = (await Promise.all(inputs.map(listTensors))).flat();
    const entries = stored.map(entryOf);
    const total = entries.reduce((sum, { bytes }) => sum + bytes, 0);
    const report = progressBar(options, `Converting ${name}`, total);
    output = await open(partial, 'w');
    await output.appendFile(ggufHeader({ name, template, config, tokenizer }, entries));
    let done = 0;
    for (const [index, tensor] of stored.entries()) {
      for await (const piece of encode(tensor, headSize)) {
        await output.appendFile(piece);
        report((done += piece.length));
      }
      await output.appendFile(padding(entries[index]!.bytes));
    }
    await output.sync();
  } finally {
    await Promise.all([...inputs, output].map(async (file) => file?.close()));
  }
  await rename(partial, target);
}

async function readJson<T>(folder: string, file: string, schema: z.ZodType<T>): Promise<T> {
  return parseInput(schema, parseJson(await readFile(join(folder, file), 'utf8')), file);
}

function entryOf({ name: stored, rows, columns }: StoredTensor): TensorEntry {
  const [, layer, part = ''] = /^model\.(?:layers\.(\d+)\.)?(.+)\.weight$/.exec(stored) ?? [];
  if (!Object.hasOwn(GGUF_NAMES, part)) throw new Error(`the weights hold an unknown tensor, ${stored}`);
  const name = `${layer === undefined ? '' : `blk.${layer}.`}${GGUF_NAMES[part]}.weight`;
  return rows === undefined
    ? { name, dimensions: [columns], type: TENSOR_TYPE.F32, bytes: columns * 4 }
    : { name, dimensions: [columns, rows], type: TENSOR_TYPE.Q8_0, bytes: rows * q8Size(columns) };
}

async function* encode(tensor: StoredTensor, headSize: number): AsyncGenerator<Uint8Array> {
  if (tensor.rows === undefined) {
    yield new Uint8Array(toFloat32(await readRows(tensor, 0, 1)).buffer);
    return;
  }
  const rotary = /\.[qk]_proj\./.test(tensor.name);
  for (let first = 0; first < tensor.rows; first += headSize) {
    const values = await readRows(tensor, first, Math.min(headSize, tensor.rows - first));
    yield new Uint8Array(quantizeQ8(rotary ? interleaveHalves(values, headSize) : values).buffer);
  }
}

/** Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours. */
function interleaveHalves(head: Uint16Array, rows: number): Uint16Array {
  const columns = head.length / rows;
  const result = new Uint16Array(head.length);
  for (let row = 0; row < rows; row++) {
    const from = (row >> 1) + (row & 1) * (rows / 2);
    result.set(head.subarray(from * columns, (from + 1) * columns), row * columns);
  }
  return result;
}
