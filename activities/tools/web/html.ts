import { Parser } from 'htmlparser2';

export interface SearchResult {
  title: string;
  url: string;
  snippet: string;
}

export function textOfHtml(html: string): string {
  let text = '';
  new Parser({ ontext: (part) => (text += part) }).end(html);
  return text;
}

/** The results on DuckDuckGo's HTML page, without advertisements. Throws where it is some other page. */
export function duckDuckGoResults(html: string): SearchResult[] {
  const results: SearchResult[] = [];
  /** The classes of each open element. */
  const open: string[][] = [];
  const seen = new Set<string>();
  const within = (name: string) => open.some((classes) => classes.includes(name));
  new Parser({
    onopentag(_tag, attributes) {
      const classes = attributes.class?.split(/\s+/) ?? [];
      open.push(classes);
      for (const name of classes) seen.add(name);
      if (classes.includes('result__a')) {
        results.push({ title: '', url: within('result--ad') ? '' : target(attributes.href), snippet: '' });
      }
    },
    onclosetag: () => void open.pop(),
    ontext(text) {
      const result = results.at(-1);
      if (result && within('result__a')) result.title += text;
      if (result && within('result__snippet')) result.snippet += text;
    },
  }).end(html);
  if (results.length === 0 && !seen.has('no-results') && !seen.has('result--no-result')) {
    throw new Error('the page holds no result list, so it is a block or has changed; use another provider');
  }
  return results.filter(({ url }) => url);
}

/** Most links go through a redirect that carries the real address. */
function target(href: string = ''): string {
  const link = URL.parse(href, 'https://duckduckgo.com');
  if (!link) return '';
  return /(^|\.)duckduckgo\.com$/.test(link.hostname) ? (link.searchParams.get('uddg') ?? '') : link.href;
}
