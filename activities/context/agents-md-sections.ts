import { fromMarkdown } from 'mdast-util-from-markdown';
import { toString } from 'mdast-util-to-string';
import { splitFrontMatter } from './front-matter.js';

// Headings do not depend on emphasis or links, whose parsing can take quadratic time.
const BLOCKS_ONLY = { disable: { null: ['attention', 'labelStartImage', 'labelStartLink', 'labelEnd'] } };

/** The sections whose heading has one of the words, with their subsections; all of a text with no heading. */
export function keepSections(markdown: string, words: string[]): { text: string; matched: string[] } {
  const { body } = splitFrontMatter(markdown);
  const { children } = fromMarkdown(body, { extensions: [BLOCKS_ONLY] });
  const headings = children.filter((node) => node.type === 'heading');
  if (headings.length === 0) return { text: markdown, matched: [] };

  const matched = new Set<string>();
  let text = '';
  let keptDepth = Infinity;
  for (const [index, heading] of headings.entries()) {
    const hits = words.filter((word) => hasWord(toString(heading), word));
    for (const word of hits) matched.add(word);
    if (heading.depth <= keptDepth) keptDepth = hits.length > 0 ? heading.depth : Infinity;
    if (keptDepth === Infinity) continue;
    text += body.slice(heading.position?.start.offset, headings[index + 1]?.position?.start.offset);
  }
  return { text, matched: [...matched] };
}

/** `test` is in "Testing" but not in "Latest". Scripts without case, such as Chinese, match anywhere. */
function hasWord(heading: string, word: string): boolean {
  const fold = (text: string): string => text.normalize('NFKC').toLowerCase().replace(/\s+/g, ' ').trim();
  const escaped = fold(word).replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  return new RegExp(`(?:(?<!\\p{Ll})|(?!\\p{Ll}))${escaped}`, 'u').test(fold(heading));
}
