const FRONT_MATTER = /^\s*---[ \t]*\n((?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n|$)/;

/** A Markdown file's YAML header, where it has one, and the rest. */
export function splitFrontMatter(text: string): { header?: string; body: string } {
  const match = FRONT_MATTER.exec(text);
  return match ? { header: match[1], body: text.slice(match[0].length) } : { body: text };
}
