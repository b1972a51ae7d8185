type Encoding = 'utf-8' | 'utf-16le' | 'utf-16be' | 'windows-1252';

/** How a file is encoded, judged by its first bytes or all of them; undefined where it is not text. */
export function encodingOf(bytes: Buffer, partial: boolean): Encoding | undefined {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return 'utf-16le';
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return 'utf-16be';
  if (bytes.includes(0)) return undefined;
  try {
    new TextDecoder('utf-8', { fatal: true }).decode(bytes, { stream: partial });
    return 'utf-8';
  } catch {
    return 'windows-1252';
  }
}

/** Keeps the BOM and the line ends, so that `encode` gives the same bytes back. */
export function decode(bytes: Uint8Array, encoding: Encoding): string {
  // Node 20 decodes windows-1252 as Latin-1 unless it streams.
  return new TextDecoder(encoding, { ignoreBOM: true }).decode(bytes, { stream: true });
}

export function encode(text: string, encoding: Encoding): Buffer {
  if (encoding === 'utf-8') return Buffer.from(text);
  if (encoding === 'utf-16le') return Buffer.from(text, 'utf16le');
  if (encoding === 'utf-16be') return Buffer.from(text, 'utf16le').swap16();
  const alphabet = decode(
    Uint8Array.from({ length: 256 }, (_, byte) => byte),
    encoding,
  );
  const bytes = Buffer.alloc(text.length);
  for (let i = 0; i < text.length; i++) {
    const code = text.charCodeAt(i);
    const byte = alphabet.charCodeAt(code) === code ? code : alphabet.indexOf(text[i]!);
    if (byte < 0) {
      const char = String.fromCodePoint(text.codePointAt(i)!);
      throw new Error(`the file is in Windows-1252, which has no "${char}"; write_file saves it as UTF-8`);
    }
    bytes[i] = byte;
  }
  return bytes;
}
