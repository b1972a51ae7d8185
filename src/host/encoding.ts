import { isUtf8 } from 'node:buffer';
import { createRequire } from 'node:module';

// These take about 80 ms to load, which a command that reads only UTF-8 should not pay.
const load = createRequire(import.meta.url);
const chardet = (): typeof import('chardet') => load('chardet');
export const iconv = (): typeof import('iconv-lite') => load('iconv-lite');

/** Only chardet's certain answers count: its best guess for "name: café" in Windows-1252 is ISO-8859-2. */
export function encodingOf(bytes: Buffer): string {
  if (isUtf8(bytes)) return 'UTF-8';
  const sample = bytes.subarray(bytes.findIndex((byte) => byte > 0x7f)).subarray(0, 8192);
  const [best] = chardet().analyse(sample);
  return best?.confidence === 100 ? best.name : 'Windows-1252';
}

/** The text of a file in any common encoding, without its BOM and with LF line ends. */
export function decodeFile(data: Uint8Array): string {
  const bytes = Buffer.from(data.buffer, data.byteOffset, data.length);
  const text = isUtf8(bytes) ? new TextDecoder().decode(bytes) : iconv().decode(bytes, encodingOf(bytes));
  return text.replace(/\r\n?/g, '\n');
}
