import type { FileHandle } from 'node:fs/promises';
import { z } from 'zod';
import { parseInput } from '../../../core/errors.js';
import { isRecord, parseJson } from '../../../core/json.js';

const MAX_HEADER_BYTES = 100_000_000;

const tensorsSchema = z.record(
  z.string(),
  z.object({
    dtype: z.literal('BF16'),
    shape: z.array(z.int().positive()).min(1).max(2),
    data_offsets: z.tuple([z.int().nonnegative(), z.int()]),
  }),
);

export interface StoredTensor {
  name: string;
  /** Undefined for a vector. */
  rows: number | undefined;
  columns: number;
  file: FileHandle;
  /** Where its values start in the file. */
  position: number;
}

/** The tensors of a bf16 safetensors file. */
export async function listTensors(file: FileHandle): Promise<StoredTensor[]> {
  const headerBytes = Number((await readExactly(file, 0, 8)).readBigUInt64LE());
  if (headerBytes > MAX_HEADER_BYTES) throw new Error('the weights are not in safetensors format');
  const header = parseJson((await readExactly(file, 8, headerBytes)).toString());
  if (isRecord(header)) delete header.__metadata__;
  return Object.entries(parseInput(tensorsSchema, header, 'the weights')).map(
    ([name, { shape, data_offsets }]) => ({
      name,
      rows: shape.at(-2),
      columns: shape.at(-1)!,
      file,
      position: 8 + headerBytes + data_offsets[0],
    }),
  );
}

/** The bits of each bf16 in these rows. */
export async function readRows(tensor: StoredTensor, first: number, count: number): Promise<Uint16Array> {
  const length = count * tensor.columns;
  const bytes = await readExactly(tensor.file, tensor.position + first * tensor.columns * 2, length * 2);
  return new Uint16Array(bytes.buffer, 0, length);
}

async function readExactly(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafeSlow(length), 0, length, position);
  if (bytesRead < length) throw new Error('the weights are cut short');
  return buffer;
}
