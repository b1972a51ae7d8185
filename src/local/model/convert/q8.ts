/** Q8_0 keeps each 32 values as one float16 scale and 32 signed bytes. */
const BLOCK_VALUES = 32;
const BLOCK_BYTES = 34;
const WITHOUT_SIGN = 0x7fff;

// A bf16 has so few values that tables serve, and this loop runs billions of times.
const VALUES = toFloat32(Uint16Array.from({ length: 1 << 16 }, (_, bits) => bits));
const SCALES = Uint16Array.from(VALUES.subarray(0, WITHOUT_SIGN + 1), (size) => float16Bits(size / 127));

/** A bf16 is the upper half of a float32. */
export function toFloat32(bf16: Uint16Array): Float32Array {
  return new Float32Array(Uint32Array.from(bf16, (bits) => bits << 16).buffer);
}

export function q8Size(values: number): number {
  if (values % BLOCK_VALUES !== 0) throw new Error(`a row of ${values} values cannot be stored as Q8_0`);
  return (values / BLOCK_VALUES) * BLOCK_BYTES;
}

export function quantizeQ8(bf16: Uint16Array): Int8Array {
  const output = new Int8Array(q8Size(bf16.length));
  const values = VALUES;
  for (let start = 0, at = 0; start < bf16.length; start += BLOCK_VALUES, at += BLOCK_BYTES) {
    // Without their signs, floats sort as their bits do. The mask takes the larger with no branch to mispredict.
    let largest = 0;
    for (let i = start; i < start + BLOCK_VALUES; i++) {
      const excess = (bf16[i]! & WITHOUT_SIGN) - largest;
      largest += excess & ~(excess >> 31);
    }
    output[at] = SCALES[largest]!;
    output[at + 1] = SCALES[largest]! >> 8;
    const factor = largest === 0 ? 0 : 127 / values[largest]!;
    // Rounds by truncating a positive number, which is much faster than Math.round.
    for (let i = 0; i < BLOCK_VALUES; i++)
      output[at + 2 + i] = ((values[bf16[start + i]!]! * factor + 128.5) | 0) - 128;
  }
  return output;
}

/** For a number from 0 to 65504. Node 20 has no Float16Array. */
function float16Bits(value: number): number {
  const exponent = Math.max(-14, Math.floor(Math.log2(value)));
  // The leading 1 of a normal number, and any carry from rounding, add to the exponent field.
  return ((exponent + 14) << 10) + Math.round((value * 2 ** 14 * 1024) / (1 << (exponent + 14)));
}
