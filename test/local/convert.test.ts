import { readFile, readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { gguf } from '@huggingface/gguf';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { convertToGguf } from '../../src/local/model/convert/convert.js';
import { quantizeQ8, toFloat32 } from '../../src/local/model/convert/q8.js';
import { safetensors, scratch, tinyCheckpoint } from './support.js';

function dequantize(bytes, count) {
  return Array.from({ length: count }, (_, i) => {
    const block = Math.floor(i / 32) * 34;
    const half = bytes.readUInt16LE(block);
    const [exponent, fraction] = [half >> 10, (half & 1023) / 1024];
    const scale = exponent === 0 ? fraction * 2 ** -14 : (1 + fraction) * 2 ** (exponent - 15);
    return scale * bytes.readInt8(block + 2 + (i % 32));
  });
}

const firstColumn = (bytes, rows, columns) =>
  dequantize(bytes, rows * columns)
    .filter((_, i) => i % columns === 0)
    .map(Math.round);

async function convert(folder, files) {
  for (const [name, bytes] of Object.entries(files)) await writeFile(join(folder, name), bytes);
  const target = join(folder, 'tiny.gguf');
  const shards = Object.keys(files).filter((name) => name.endsWith('.safetensors'));
  await convertToGguf({ folder, shards, target, name: 'tiny', template: '{{ messages }}' }, { env: {} });
  return target;
}

test('Q8_0 keeps each value to within a step, at every magnitude', () => {
  const block = fc.array(fc.double({ min: -1, max: 1, noNaN: true }), { minLength: 32, maxLength: 32 });
  const property = fc.property(block, fc.integer({ min: -30, max: 15 }), (numbers, power) => {
    const exact = Float32Array.from(numbers, (value) => value * 2 ** power);
    const bf16 = Uint16Array.from(new Uint32Array(exact.buffer), (bits) => bits >>> 16);
    const values = toFloat32(bf16);
    const restored = dequantize(Buffer.from(quantizeQ8(bf16).buffer), 32);
    const tolerance = (Math.max(...values.map(Math.abs)) / 127) * 0.6 + 127 * 2 ** -25;
    return restored.every((value, i) => Math.abs(value - values[i]) <= tolerance);
  });
  expect(fc.check(property, { seed: 1, numRuns: 300 }).counterexample).toBeNull();
});

test('a checkpoint becomes a GGUF file with its sizes, vocabulary, template and weights', async () => {
  const target = await convert(await scratch(), tinyCheckpoint());
  const { metadata, tensorInfos, tensorDataOffset } = await gguf(target, { allowLocalFile: true });
  expect(metadata).toMatchObject({
    'general.architecture': 'smollm3',
    'smollm3.context_length': 128,
    'smollm3.rope.dimension_count': 4,
    'tokenizer.ggml.tokens': ['<|im_end|>', 'a', 'b', 'ab', '7'],
    'tokenizer.ggml.token_type': [3, 1, 1, 1, 1],
    'tokenizer.chat_template': '{{ messages }}',
  });
  expect(tensorInfos.map(({ name, shape, dtype }) => [name, shape.map(Number), dtype])).toEqual([
    ['token_embd.weight', [32, 5], 8],
    ['blk.0.attn_q.weight', [32, 32], 8],
    ['blk.0.attn_k.weight', [32, 32], 8],
    ['blk.0.ffn_down.weight', [64, 32], 8],
    ['output_norm.weight', [32], 0],
  ]);

  const file = await readFile(target);
  const [embedding, query, key, down, norm] = tensorInfos.map(({ offset }) =>
    file.subarray(Number(tensorDataOffset + offset)),
  );
  expect(firstColumn(embedding, 5, 32)).toEqual([0, 1, 2, 3, 4]);
  expect(firstColumn(query, 8, 32)).toEqual([0, 2, 1, 3, 4, 6, 5, 7]);
  expect(firstColumn(key, 8, 32)).toEqual([0, 2, 1, 3, 4, 6, 5, 7]);
  expect(firstColumn(down, 8, 64)).toEqual([0, 1, 2, 3, 4, 5, 6, 7]);
  expect(norm.readFloatLE(31 * 4)).toBe(-31);
});

test("SmolLM3's shards, shared key heads, added tokens and paired merges are converted", async () => {
  const files = tinyCheckpoint({
    config: { num_key_value_heads: 2 },
    tokenizer: {
      added_tokens: [
        { id: 4, content: '<tool_call>', special: false },
        { id: 3, content: '<|im_end|>', special: true },
      ],
      model: { vocab: { a: 0, b: 1, ab: 2 }, merges: [['a', 'b']] },
    },
  });
  const target = await convert(await scratch(), {
    ...files,
    'model.safetensors': safetensors({ 'model.embed_tokens.weight': [5, 32] }),
    'second.safetensors': safetensors({ 'model.layers.0.self_attn.k_proj.weight': [8, 32] }),
  });
  const { metadata, tensorInfos, tensorDataOffset } = await gguf(target, { allowLocalFile: true });
  expect(metadata).toMatchObject({
    'general.architecture': 'smollm3',
    'smollm3.attention.head_count_kv': 2,
    'smollm3.vocab_size': 5,
    'tokenizer.ggml.pre': 'smaug-bpe',
    'tokenizer.ggml.tokens': ['a', 'b', 'ab', '<|im_end|>', '<tool_call>'],
    'tokenizer.ggml.token_type': [1, 1, 1, 3, 4],
    'tokenizer.ggml.merges': ['a b'],
  });
  expect(tensorInfos.map(({ name }) => name)).toEqual(['token_embd.weight', 'blk.0.attn_k.weight']);
  const key = (await readFile(target)).subarray(Number(tensorDataOffset + tensorInfos[1].offset));
  expect(firstColumn(key, 8, 32)).toEqual([0, 2, 1, 3, 4, 6, 5, 7]);
});

test('weights that are cut short leave no model', async () => {
  const folder = await scratch();
  const files = tinyCheckpoint();
  const cut = { ...files, 'model.safetensors': files['model.safetensors'].subarray(0, -10) };
  await expect(convert(folder, cut)).rejects.toThrow('cut short');
  expect(await readdir(folder)).not.toContain('tiny.gguf');
});
