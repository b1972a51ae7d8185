import { formatDuration } from '../../core/duration.js';
import { asText, isRecord, type Json } from '../../core/json.js';
import { actionLabel } from '../../client/history/views.js';
import type { ToolCall } from '../../core/messages.js';
import { oneLine } from '../../core/text.js';
import { describeChanges } from '../../core/workspace.js';
import type { Action, Note, Step } from '../../client/types.js';
import type { PromptDelta } from '../prompts.js';
import { gallery } from './gallery.js';
import { amount, data, type Html, html, type Part } from './html.js';

type Block = [title: string, text: string];

/** A row's body is data until someone opens it, which keeps a long run's page light. */
function row(
  head: { id?: number; label: string; gist: string; cells?: Part },
  body: object,
  pictures?: Part,
): Html {
  const { id, label, gist, cells } = head;
  return html`<details class="row ${id ? '' : 'aside'}" ${id && html`id="step-${id}"`}>
    <summary>
      <span class="number">${id}</span>
      <span class="what"><b>${oneLine(label.replaceAll(' / ', ' · '), 200)}</b> ${oneLine(gist, 140)}</span>
      ${cells}
    </summary>
    ${data(body)}${pictures}
  </details>`;
}

export function stepRow(step: Step, bar: Html, prompt: PromptDelta | undefined): Html {
  const tokens = step.usage.inputTokens + step.usage.outputTokens;
  const cells = html`<span>${step.status !== 'ok' && html`<span class="tag bad">${step.status}</span>`}</span>
    ${bar}<span class="number">${step.seconds !== null && formatDuration(step.seconds * 1000)}</span>
    <span class="number">${tokens > 0 && amount(tokens)}</span>`;
  const attempts = step.failedAttempts.map(({ error }, index): Block => [
    `attempt ${index + 1} failed`,
    error,
  ]);
  return row(
    { id: step.n, label: step.path, gist: `${step.inherited ? '(inherited) ' : ''}${gistOf(step)}`, cells },
    {
      blocks: [
        ...attempts,
        ...blocksOf(step),
        ...blocks({ 'files changed': describeChanges(step.files).join('\n') }),
      ],
      prompt: prompt && {
        ...prompt,
        system: prompt.system && textOf(prompt.system),
        messages: prompt.messages.map(messageBlock),
        tools: prompt.tools?.map((tool) => JSON.stringify(tool)).join('\n'),
      },
    },
    step.kind === 'tool' && gallery(step.attachments),
  );
}

export function noteRow({ path, kind, data: value }: Note): Html {
  return row({ label: path, gist: asText(value) }, { blocks: blocks({ [kind]: value }) });
}

export function actionRow({ at, details, ...action }: Action): Html {
  const said = Object.keys(details).length > 0 ? JSON.stringify(details) : '';
  return row({ label: actionLabel(action), gist: said }, { blocks: blocks({ at, ...details }) });
}

function gistOf(step: Step): string {
  if (step.kind === 'tool') return asText(step.arguments);
  if (step.kind === 'check') return step.failures?.[0]?.detail ?? '';
  const calls = step.calls?.map((call) => call.function.name).join(', ');
  return calls ? `→ ${calls}` : (step.problem?.detail ?? step.text ?? '');
}

function blocksOf(step: Step): Block[] {
  if (step.kind === 'tool') return blocks({ arguments: step.arguments, result: step.result });
  if (step.kind === 'check') return blocks({ draft: step.draft, failures: step.failures });
  return blocks({
    reasoning: step.reasoning,
    [`reply from ${step.model} (${step.role})`]: step.text,
    calls: step.calls && callsText(step.calls),
    problem: step.problem?.detail,
    warnings: step.warnings?.join('\n'),
  });
}

function blocks(values: Record<string, unknown>): Block[] {
  return Object.entries(values)
    .filter(([, value]) => value !== undefined && value !== '')
    .map(([title, value]) => [
      title,
      typeof value === 'string' ? value : JSON.stringify(value, undefined, 2),
    ]);
}

/** For reading. The call's file has the message exactly as sent, with its ids. */
function messageBlock(message: Json): Block {
  const {
    type = '',
    role = type,
    content,
    tool_calls: calls,
    tool_call_id: _id,
    ...rest
  } = isRecord(message) ? message : {};
  const parts = [
    content && textOf(content),
    calls && callsText(calls as unknown as ToolCall[]),
    Object.keys(rest).length > 0 && JSON.stringify(rest),
  ];
  return [asText(role), parts.filter(Boolean).join('\n')];
}

function callsText(calls: ToolCall[]): string {
  return calls.map(({ function: call }) => `${call.name} ${call.arguments}`).join('\n');
}

/** Anthropic's content is a list of blocks. */
function textOf(content: Json): string {
  if (!Array.isArray(content)) return asText(content);
  return content.map((block) => asText(isRecord(block) ? (block.text ?? block) : block)).join('\n');
}
