import { isRecord, type JsonSchema } from '../../../core/json.js';
import type { ChatRequest } from './chat-request.js';
import type { Engine, Generation } from './engine.js';

type Tools = NonNullable<ChatRequest['tools']>;

/** SmolLM2's way to begin and end its calls. */
const OPENING = '<tool_call>[';
/** An empty list says that no tool fits, and must not become a call. */
const A_CALL = /<tool_call>\[\s*[^\s\]]/;
const CLOSING = ']</tool_call>';

/**
 * Generates freely until the model opens a call, and then holds it to one call that fits an offered tool.
 * Left alone, a small model makes up names and arguments, and repeats them when corrected.
 */
export async function* withHeldCall(
  engine: Engine,
  generation: Generation,
  tools: Tools,
): AsyncGenerator<string> {
  let [written, calling] = ['', false];
  for await (const piece of engine.generate(generation)) {
    const before = written.length;
    written += piece;
    const opened = A_CALL.exec(written);
    if (opened) written = written.slice(0, Math.max(before, opened.index + OPENING.length));
    yield written.slice(before);
    calling = opened !== null;
    if (calling) break;
  }
  if (!calling) return;
  yield* engine.generate({ ...generation, written, schema: callSchema(tools), onReuse() {} });
  yield CLOSING;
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
