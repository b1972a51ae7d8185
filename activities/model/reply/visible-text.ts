/** Code and quoted strings, where a tag is only mentioned. An unclosed one ends with its line or the text. */
export const QUOTED = /```[^]*?(?:```|$)|`[^`\n]*`?|"(?:[^"\\\n]|\\.)*"?/;

/** A tag that stands among words, with a space on each side, is only mentioned too. */
const NOT_A_WORD = /(?!(?<=\w )<\/?think(?:ing)?>[ ,.])/;
const THINKING = new RegExp(
  `${QUOTED.source}|${NOT_A_WORD.source}(?:<(think|thinking)>([^]*?)(</\\1>|$)|(</think>))`,
  'g',
);

/** Takes the model's thinking out of its text, and cuts the rest at the first stop marker. */
export function visibleText(
  raw: string,
  stop: readonly string[] = [],
): { text: string; thinking: string; stopped: boolean } {
  const { text, thinking } = raw.includes('think') ? splitThinking(raw) : { text: raw, thinking: '' };
  const end = Math.min(...stop.map((marker) => (marker ? text.indexOf(marker) : -1)).filter((at) => at >= 0));
  return { text: text.slice(0, end).trim(), thinking, stopped: end !== Infinity };
}

function splitThinking(raw: string): { text: string; thinking: string } {
  const thoughts: string[] = [];
  // Some chat templates write <think> themselves, so the reply holds only the closing tag.
  const ownLine = raw.search(/^<\/think>|<\/think>$/m);
  let from = ownLine >= 0 && !/<think>|```[^`]*$/.test(raw.slice(0, ownLine)) ? ownLine : 0;
  let text = raw.slice(0, from);
  const rest = raw.slice(from);
  from = 0;
  for (const { 0: whole, 2: thought, 3: closed, 4: onlyClosed, index } of rest.matchAll(THINKING)) {
    const before = rest.slice(from, index);
    const opensLine = thought !== undefined && (!before.trim() || before.endsWith('\n'));
    if (onlyClosed && thoughts.length === 0) {
      thoughts.push(text + before);
      text = '';
    } else if (thought !== undefined && (closed || opensLine)) {
      thoughts.push(thought);
      text += before;
    } else {
      continue;
    }
    from = index + whole.length;
  }
  return { text: text + rest.slice(from), thinking: thoughts.join('\n').trim() };
}
