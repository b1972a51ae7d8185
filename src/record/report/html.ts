import { printable } from '../../core/text.js';

/** Markup that `html` has built. Anything else that goes into a page is text. */
export class Html {
  constructor(readonly markup: string) {}
}

export type Part = Html | string | number | false | null | undefined | Part[];

export function html(strings: TemplateStringsArray, ...parts: Part[]): Html {
  // The templates' own indentation would be repeated for every step of a long run.
  const literals = strings.map((literal) => literal.replace(/\n\s*/g, ' '));
  return new Html(literals.reduce((markup, literal, index) => markup + render(parts[index - 1]) + literal));
}

export function render(part: Part): string {
  if (part instanceof Html) return part.markup;
  if (Array.isArray(part)) return part.map(render).join('');
  if (part === false || part == null) return '';
  return printable(String(part)).replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`);
}

/** JSON for the page's script. Without a `<`, nothing in it can end its element. */
export function data(value: unknown): Html {
  const json = JSON.stringify(value, (_key, item: unknown) =>
    typeof item === 'string' ? printable(item) : item,
  );
  return new Html(`<script type="application/json">${json.replaceAll('<', '\\u003c')}</script>`);
}

export function section(title: string, body: Part): Part {
  return (
    render(body) !== '' &&
    html`<section>
      <h2>${title}</h2>
      ${body}
    </section>`
  );
}

export function amount(n: number): string {
  return n.toLocaleString('en-US');
}

export function dollars(usd: number | null): string {
  return usd === null ? 'unknown' : `$${usd.toFixed(usd > 0 && usd < 0.001 ? 6 : 4)}`;
}
