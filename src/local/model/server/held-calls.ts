import { isRecord, type JsonSchema } from '../../../core/json.js';
import type { ChatRequest } from './chat-request.js';
import type { Engine, Generation } from './engine.js';

type Tools = NonNullable<ChatRequest['tools']>;

/** The ways to write a call. An opening ends where the call's JSON starts. */
const FORMATS = [
  // Qwen3 and SmolLM3. Other models put XML or a bare name after the same tag, and are left alone.
  { opening: /<tool_call>\s*(?=\{)/, closing: '\n</tool_call>' },
  // SmolLM2. An empty list says that no tool fits, and must not become a call.
  { opening: /<tool_call>\[(?=\s*[^\s\]])/, closing: ']</tool_call>' },
];

/**
 * Generates freely until the model opens a call, and then holds it to one call that fits an offered tool.
 * Left alone, a small model makes up names and arguments, and repeats them when corrected.
 */
export async function* withHeldCall(
  engine: Engine,
  generation: Generation,
  tools: Tools,
): AsyncGenerator<string> {
  let written = '';
  let call: OpenedCall | undefined;
  for await (const piece of engine.generate(generation)) {
    const before = written.length;
    written += piece;
    call = openedCall(written);
    if (call) written = written.slice(0, Math.max(before, call.start));
    yield written.slice(before);
    if (call) break;
  }
  if (!call) return;
  yield* engine.generate({ ...generation, written, schema: callSchema(tools), onReuse() {} });
  yield call.closing;
}

interface OpenedCall {
  /** Where its JSON starts in the reply. */
  start: number;
  closing: string;
}

function openedCall(reply: string): OpenedCall | undefined {
  for (const { opening, closing } of FORMATS) {
    const match = opening.exec(reply);
    if (match) return { start: match.index + match[0].length, closing };
  }
  return undefined;
}

function callSchema(tools: Tools): JsonSchema {
  const calls = tools.map(({ function: { name, parameters } }) => ({
    type: 'object',
    properties: { name: { const: name }, arguments: argumentsSchema(parameters) },
  }));
  return { anyOf: calls };
}

/** A grammar has no optional properties. So it offers the required ones, with none, one or all of the others. */
function argumentsSchema(parameters: unknown): JsonSchema {
  const { properties, required, additionalProperties, $defs, definitions } = isRecord(parameters)
    ? parameters
    : {};
  if (!isRecord(properties) || $defs || definitions) return { type: 'object' };
  if (additionalProperties && Object.keys(properties).length === 0) return { type: 'object' };
  const optional = Object.keys(properties).filter(
    (name) => !(Array.isArray(required) && required.includes(name)),
  );
  const choices = [[], ...optional.map((name) => [name]), ...(optional.length > 1 ? [optional] : [])];
  return {
    anyOf: choices.map((chosen) => ({
      type: 'object',
      properties: Object.fromEntries(
        Object.entries(properties).filter(([name]) => !optional.includes(name) || chosen.includes(name)),
      ),
    })),
  };
}
