// Reads a record as someone without perdure would: from its files alone, by the rule in docs/audit.md.
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

export const read = (out, name) => JSON.parse(readFileSync(join(out, name), 'utf8'));
export const namesIn = (out, folder) =>
  readdirSync(join(out, folder))
    .sort()
    .map((name) => `${folder}/${name}`);

export function promptOf(out, file) {
  const { startsWith, messages, system, systemAsIn, tools, toolsAsIn } = read(out, file);
  const start = startsWith ? promptOf(out, startsWith.file).messages.slice(0, startsWith.count) : [];
  return {
    system: systemAsIn ? read(out, systemAsIn).system : system,
    messages: [...start, ...messages],
    tools: toolsAsIn ? read(out, toolsAsIn).tools : tools,
  };
}

export const promptsIn = (out) => namesIn(out, 'calls').map((file) => promptOf(out, file));

/** Every file under a folder, by its relative name. */
export function filesIn(out) {
  const names = readdirSync(out, { recursive: true }).filter((name) => statSync(join(out, name)).isFile());
  return Object.fromEntries(
    names
      .map(String)
      .sort()
      .map((name) => [name, readFileSync(join(out, name), 'latin1')]),
  );
}

/** The files whose name or content holds the text, as it is or inside base64 at any alignment. */
export function holding(files, text) {
  const encoded = [0, 1, 2].map((shift) =>
    Buffer.from(' '.repeat(shift) + text)
      .toString('base64')
      .slice(4, -4),
  );
  return Object.entries(files)
    .filter(([name, content]) => [text, ...encoded].some((form) => [name, content].join().includes(form)))
    .map(([name]) => name);
}
