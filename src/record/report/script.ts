/** Runs in the report. It fills a row when it is opened, with text nodes only. */
export const SCRIPT = `
const dataOf = (row) => JSON.parse(row.querySelector('script').textContent);
const promptAt = (step) => dataOf(rowOf(step)).prompt;

function unpack(group) {
  const packed = group?.querySelector('noscript');
  if (packed) packed.outerHTML = packed.textContent;
}

function rowOf(step) {
  const find = () => document.getElementById('step-' + step);
  if (!find()) unpack([...document.querySelectorAll('.group')].find(({ dataset }) => Number(dataset.last) >= step));
  return find();
}

function make(tag, className, children) {
  const element = Object.assign(document.createElement(tag), { className });
  for (const child of children) element.append(child);
  return element;
}

const block = ([title, text]) => make('div', 'block', [make('h4', '', [title]), make('pre', '', [text])]);
const folded = (title, blocks) => make('details', 'fold', [make('summary', '', [title]), ...blocks.map(block)]);

function messagesOf(prompt) {
  const parts = [];
  for (let link = prompt, wanted = Infinity; link; link = link.startsWith && promptAt(link.startsWith.step)) {
    const before = link.startsWith?.count ?? 0;
    parts.push(link.messages.slice(0, Math.max(0, wanted - before)));
    wanted = Math.min(wanted, before);
  }
  return parts.reverse().flat();
}

function promptView(prompt) {
  const { system } = prompt.systemAsIn ? promptAt(prompt.systemAsIn) : prompt;
  const { tools } = prompt.toolsAsIn ? promptAt(prompt.toolsAsIn) : prompt;
  const messages = [...(system ? [['system', system]] : []), ...messagesOf(prompt)];
  const early = messages.splice(0, messages.length > 8 ? messages.length - 4 : 0);
  return make('div', 'prompt', [
    make('h3', '', ['Prompt']),
    ...(tools ? [folded('Tools on offer', [['tools', tools]])] : []),
    ...(early.length > 0 ? [folded('The first ' + early.length + ' messages', early)] : []),
    ...messages.map(block),
  ]);
}

document.addEventListener('toggle', ({ target: row }) => {
  if (row.matches('.group')) unpack(row);
  if (!row.open || !row.matches('.row') || row.querySelector('.body')) return;
  const { prompt, blocks } = dataOf(row);
  const outcome = make('div', 'outcome', [...(prompt ? [make('h3', '', ['Reply'])] : []), ...blocks.map(block)]);
  row.append(make('div', 'body', prompt ? [promptView(prompt), outcome] : [outcome]));
}, true);

function reveal() {
  const row = rowOf(Number.parseInt(location.hash.replace('#step-', '')));
  for (let part = row; part?.matches('details'); part = part.parentElement) part.open = true;
  row?.scrollIntoView();
}
addEventListener('hashchange', reveal);
addEventListener('DOMContentLoaded', reveal);
`;
