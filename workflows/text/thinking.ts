const TOKEN = /<(\/?)think(?:ing)?>|\\[^\n]|["`\n]/gi;

/**
 * The text of a reply for the parsers. The model activity has taken out the thinking. Version 1 looked for
 * it a second time, which also deleted tags inside code fences, and its runs must go on as they began.
 */
export function textToParse({ version }: { version: number }, reply: string): string {
  return version >= 2 ? reply : withoutThinking(reply.replace(/\r\n?/g, '\n'));
}

/**
 * The reply without its think blocks, which may lack the opening tag (a chat template wrote it) or the
 * closing one (the reply was cut off). A tag in quotes or backticks is ordinary text.
 */
function withoutThinking(text: string): string {
  let [kept, from, quote] = ['', 0, ''];
  let openedAt: number | undefined;
  for (const { 0: token, 1: slash, index } of text.matchAll(TOKEN)) {
    const end = index + token.length;
    if (slash === undefined) {
      if (token === '\n' || token === quote) quote = '';
      else if (token.length === 1) quote ||= token;
    } else if (slash && openedAt !== undefined) {
      kept += text.slice(from, openedAt);
      [from, openedAt, quote] = [end, undefined, ''];
    } else if (!quote && !slash) openedAt ??= index;
    else if (!quote && from === 0 && (startsLine(text, index) || text[end] === '\n')) from = end;
  }
  const cutOff = openedAt !== undefined && startsLine(text, openedAt);
  return kept + text.slice(from, cutOff ? openedAt : undefined);
}

function startsLine(text: string, index: number): boolean {
  return /(?:^|\n|thought:)[ \t]*$/i.test(text.slice(Math.max(0, index - 20), index));
}
