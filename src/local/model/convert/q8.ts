/** Q8_0 keeps each 32 values as one float16 scale and 32 signed bytes. */
const BLOCK_VALUES = 32;
const BLOCK_BYTES = 34;

export function q8Size(values: number): number {
  if (values % BLOCK_VALUES !== 0) throw new Error(`a row of ${values} values cannot be stored as Q8_0`);
  return (values / BLOCK_VALUES) * BLOCK_BYTES;
}

export function quantizeQ8(values: Float32Array): Int8Array {
  const output = new Int8Array(q8Size(values.length));
  for (let start = 0, at = 0; start < values.length; start += BLOCK_VALUES, at += BLOCK_BYTES) {
    let largest = 0;
    for (let i = 0; i < BLOCK_VALUES; i++) {
      const size = Math.abs(values[start + i]!);
      if (size > largest) largest = size;
    }
    const scale = float16Bits(largest / 127);
    output[at] = scale;
    output[at + 1] = scale >> 8;
    const factor = largest === 0 ? 0 : 127 / largest;
    // Rounds by truncating a positive number, which is much faster than Math.round.
    for (let i = 0; i < BLOCK_VALUES; i++)
      output[at + 2 + i] = ((values[start + i]! * factor + 128.5) | 0) - 128;
  }
  return output;
}

/** For a number from 0 to 65504. Node 20 has no Float16Array. */
function float16Bits(value: number): number {
  const exponent = Math.max(-14, Math.floor(Math.log2(value)));
  // The leading 1 of a normal number, and any carry from rounding, add to the exponent field.
  return ((exponent + 14) << 10) + Math.round((value * 2 ** 14 * 1024) / (1 << (exponent + 14)));
}
