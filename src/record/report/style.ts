export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #fff; --panel: #f5f6f8; --ink: #1b1f27; --muted: #5d6675; --line: #dde1e7;
  --model: #3b6fe0; --tool: #0e9488; --check: #9259d6; --good: #18794e; --bad: #c4372d;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #13161b; --panel: #1c2028; --ink: #e5e8ee; --muted: #99a2b1; --line: #303642;
    --model: #6f9bff; --tool: #35c4b5; --check: #b88cf2; --good: #56c78f; --bad: #f47f75;
  }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--ink); font: 14px/1.5 system-ui, sans-serif; }
main { max-width: 1120px; margin: auto; padding: 24px 24px 64px; overflow-wrap: anywhere; }
h1 { margin: 6px 0 16px; font-size: 22px; line-height: 1.3; font-weight: 600; }
h2 { margin: 28px 0 10px; font-size: 15px; }
h3 { margin: 0 0 6px; font-size: 14px; }
h4 { margin: 8px 0 2px; color: var(--muted); font-size: 12px; font-weight: 500; }
p, ol, ul, dl, dd, pre { margin: 0; padding: 0; list-style: none; }
a { color: inherit; text-decoration-color: var(--line); text-underline-offset: 3px; }
a:hover { text-decoration-color: currentColor; }
summary { cursor: pointer; }
dl { display: flex; flex-wrap: wrap; gap: 8px 40px; margin-top: 8px; }
dd { font-size: 18px; font-weight: 600; }
dt, th, .muted, .number, .what, .lanes, .fold > summary { color: var(--muted); }
.good { --mood: var(--good); }
.bad { --mood: var(--bad); fill: var(--bad); }
.model { fill: var(--model); }
.tool { fill: var(--tool); }
.check { fill: var(--check); }
.tag { padding: 0 8px; border: 1px solid; border-radius: 10px; color: var(--mood, var(--muted));
  font-size: 12px; font-weight: 400; white-space: nowrap; }
.text, pre { max-height: 28em; padding: 8px 12px; overflow: auto; border-radius: 6px;
  background: var(--panel); white-space: pre-wrap; }
pre { font: 12px/1.5 ui-monospace, monospace; }

.lane { display: block; width: 100%; height: 8px; border-radius: 2px; background: var(--panel); }
.lanes { display: grid; grid-template-columns: 48px 1fr; gap: 4px 8px; align-items: center; font-size: 12px; }
.lanes .lane { height: 18px; }
.axis { display: flex; justify-content: space-between; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 0 4px 16px; border-bottom: 1px solid var(--line); font-weight: 400; text-align: right; }
th { font-size: 12px; }
tr > :first-child { padding-left: 0; text-align: left; }
tr > :nth-child(2) { width: 40%; }

.plan li { position: relative; display: flex; gap: 12px; align-items: baseline; padding-bottom: 12px; }
.plan li:not(:last-child)::before { content: ''; position: absolute; inset: 24px auto 0 11px; border-left: 2px solid var(--line); }
.dot { flex: 0 0 24px; border-radius: 12px; background: var(--mood, var(--muted)); color: var(--page);
  font-size: 12px; line-height: 24px; text-align: center; }
.card { position: relative; padding: 8px 12px; border: 1px solid var(--line);
  border-left: 3px solid var(--mood, var(--line)); border-radius: 6px; }
.card > h4:first-child { margin-top: 0; }
.cards { display: grid; grid-template-columns: repeat(auto-fit, minmax(280px, 1fr)); gap: 12px 32px; }
.cards .card:not(:last-child)::after { content: '→'; position: absolute; top: 8px; right: -24px; color: var(--muted); }
.tree, .tree li { display: flex; align-items: center; }
.tree { overflow-x: auto; }
.tree .card { flex: 0 0 220px; margin: 4px 0; font-size: 13px; }
.tree .root { flex: none; }
.tree .pruned { border-style: dashed; border-left-width: 1px; color: var(--muted); }
.tree ul, .tree li { position: relative; padding-left: 14px; }
.tree ul::before, .tree li::before { content: ''; position: absolute; top: 50%; left: 0; width: 14px; border-top: 1px solid var(--muted); }
.tree li::after { content: ''; position: absolute; inset: 0 auto 0 0; border-left: 1px solid var(--muted); }
.tree li:first-child::after { top: 50%; }
.tree li:last-child::after { bottom: 50%; }

.columns { display: grid; grid-template-columns: 1fr 52px 60px; gap: 12px; align-items: baseline; }
.columns .number { font-weight: 400; }
.row > summary, .group > summary { padding: 5px 0; border-top: 1px solid var(--line); }
.row > summary { display: grid; grid-template-columns: 44px minmax(0, 1fr) auto 16% 52px 60px; gap: 12px; align-items: center; }
.row > summary:hover, .row[open] > summary { background: var(--panel); }
.number { font-size: 12px; font-variant-numeric: tabular-nums; text-align: right; white-space: nowrap; }
.what { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.what b { margin-right: 6px; color: var(--ink); font-weight: 500; }
.aside .what { grid-column: 2 / -1; }
.aside b { color: inherit; font-style: italic; }
.body { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(340px, 100%), 1fr)); gap: 20px; padding: 10px 0 18px 56px; }
.gallery { display: flex; flex-wrap: wrap; gap: 12px; align-items: start; }
.gallery img { display: block; max-width: 100%; max-height: 320px; border: 1px solid var(--line); border-radius: 6px; }
.row > .gallery { padding: 10px 0 0 56px; }
@media (max-width: 640px) {
  .row > summary { grid-template-columns: 32px minmax(0, 1fr) auto 48px; }
  .row .lane, .row .number:last-child, .columns .number { display: none; }
  .body { padding-left: 0; }
}
`;
