/** The text of a file as editors save it: UTF-8 or UTF-16 with any BOM, else Windows-1252; any line ends. */
export function decodeFile(bytes: Uint8Array): string {
  return decodeBytes(bytes).replace(/\r\n?/g, '\n');
}

function decodeBytes(bytes: Uint8Array): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return new TextDecoder('utf-16le').decode(bytes);
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return new TextDecoder('utf-16be').decode(bytes);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    // Node 20 decodes this label as Latin-1 unless it streams.
    return new TextDecoder('windows-1252').decode(bytes, { stream: true });
  }
}
