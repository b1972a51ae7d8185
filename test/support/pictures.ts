import { createHash } from 'node:crypto';
import { crc32, deflateSync } from 'node:zlib';

/** A real greyscale PNG of noise, stored uncompressed: about a byte for each pixel. Each seed gives another. */
export function png(seed, width = 40, height = 30) {
  const rows = createHash('shake256', { outputLength: (width + 1) * height })
    .update(String(seed))
    .digest();
  for (let row = 0; row < height; row++) rows[row * (width + 1)] = 0;
  const word = (n) => Buffer.from(n.toString(16).padStart(8, '0'), 'hex');
  const chunk = (type, data) => {
    const body = Buffer.concat([Buffer.from(type), data]);
    return Buffer.concat([word(data.length), body, word(crc32(body))]);
  };
  return Buffer.concat([
    Buffer.from('89504e470d0a1a0a', 'hex'),
    chunk('IHDR', Buffer.concat([word(width), word(height), Buffer.from([8, 0, 0, 0, 0])])),
    chunk('IDAT', deflateSync(rows, { level: 0 })),
    chunk('IEND', Buffer.alloc(0)),
  ]);
}

export const hashOf = (data) => createHash('sha256').update(data).digest('hex');
export const dataUrl = (data) => `data:image/png;base64,${data.toString('base64')}`;

/** The hashes of the pictures in a request of any protocol, in order. */
export function picturesIn(value) {
  if (typeof value === 'string')
    return value.startsWith('data:')
      ? [hashOf(Buffer.from(value.slice(value.indexOf(',') + 1), 'base64'))]
      : [];
  if (value?.type === 'base64') return [hashOf(Buffer.from(value.data, 'base64'))];
  return typeof value === 'object' && value ? Object.values(value).flatMap(picturesIn) : [];
}
