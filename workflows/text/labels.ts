export interface Label {
  name: 'thought' | 'action' | 'input' | 'observation' | 'answer';
  start: number;
  /** Where the labelled text begins. */
  end: number;
  /** In the middle of a line, where it may be only a mention. */
  inline: boolean;
  /** Emphasis that the label opened and left open, as in `**Final Answer: 42**`. */
  unclosed: string;
}

// Every repeat is bounded, so matching takes linear time.
const LINE_START = String.raw`^[ \t]{0,16}(?:[>+-] |\* )?(?<heading>#{1,6} {0,3})?(?:\d{1,3}[.)] {0,3})?`;
const NAME = String.raw`thought|action[ _-]?input|action|input|observation|final[ _-]?answer(?: is)?`;
const LABEL = new RegExp(
  String.raw`(?:(?<line>${LINE_START})|(?<=[\s.,;!?]))(?<open>[*_]{0,3})(?:\d{1,3}[.)] )?(?<name>${NAME})` +
    String.raw`(?: ?#?\d{1,3})?(?<close>[*_]{0,3})[ \t]{0,4}(?:(?<colon>[:：])|$)`,
  'gim',
);

/** A reply with plain line ends. */
export function spokenText(reply: string): string {
  return reply.replace(/\r\n?/g, '\n').trim();
}

/** `Thought:`, `Action 2:`, `**Action Input**:`, `FINAL_ANSWER:`, `## Final Answer` and the like, in order. */
export function labelsOf(text: string): Label[] {
  const labels: Label[] = [];
  for (const { 0: whole, index: start, groups = {} } of text.matchAll(LABEL)) {
    const { line, heading, open = '', name = '', close, colon } = groups;
    const inline = line === undefined;
    if (!colon && (inline || !(heading || close))) continue;
    if (inline && /^input/i.test(name)) continue;
    let [end, unclosed] = [start + whole.length, close ? '' : open];
    if (text.startsWith(unclosed, end)) [end, unclosed] = [end + unclosed.length, ''];
    labels.push({ name: nameOf(name.toLowerCase()), start, end, inline, unclosed });
  }
  return labels;
}

/** The text from a label up to `end`, without the label's own emphasis. */
export function textAfter(text: string, label: Label, end: number = text.length): string {
  const body = text.slice(label.end, end).trim();
  const closing = label.unclosed ? body.lastIndexOf(label.unclosed, lineEnd(body, 0)) : -1;
  return closing < 0 ? body : (body.slice(0, closing) + body.slice(closing + label.unclosed.length)).trim();
}

export function lineEnd(text: string, from: number): number {
  const end = text.indexOf('\n', from);
  return end < 0 ? text.length : end;
}

function nameOf(written: string): Label['name'] {
  if (written.startsWith('final')) return 'answer';
  return written.endsWith('input') ? 'input' : (written as Label['name']);
}
