/** Text from users, models and tools stays text. */
import { type ComponentChild, h, options, type VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { printable } from '../core/text.js';
import { type Part, render } from '../record/report/html.js';

/** Preact escapes markup, but a direction override could still make an argument read as another. */
export function showControlCharacters(): void {
  const shown = (child: unknown): unknown =>
    typeof child === 'string' ? printable(child) : Array.isArray(child) ? child.map(shown) : child;
  options.vnode = ({ type, props }) => {
    if (typeof type === 'string') props.children = shown(props.children) as ComponentChild;
  };
}

declare const window: { trustedTypes?: { createPolicy<Rules>(name: string, rules: Rules): Rules } };

/** The page's policy lets markup in through this door alone. Not every browser has Trusted Types. */
const rules = { createHTML: (markup: string): string => markup };
const policy = window.trustedTypes?.createPolicy('report', rules) ?? rules;

/** A part of the HTML report, whose templates escape all that they are given. */
export function ReportPart({ part }: { part: Part }): VNode {
  const markup = render(part);
  return useMemo(
    () => h('div', { dangerouslySetInnerHTML: { __html: policy.createHTML(markup) } }),
    [markup],
  ) as VNode;
}
