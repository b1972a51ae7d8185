import { user } from '../../src/core/messages.js';
import { type Completion, ModelError } from '../../src/core/model.js';
import { oneLine } from '../../src/core/text.js';
import type { Ask, Findings } from './probe.js';
import { PROBE_CALL, PROBE_JSON, PROBE_SCHEMA, PROBE_TOOL } from './wording.js';

/** Enough to think about so small a question, and a bound on what a check can cost. */
const PROBE_CAP = 4096;

export interface Abilities {
  tools: boolean;
  /** What the request could hold a JSON reply to; false where the reply did not fit. */
  json: 'schema' | 'json mode' | 'prompt' | false;
}

/** Makes one real call with a tool and one for JSON. Failed tools are an error only for an agent that needs them. */
export async function tryAbilities(name: string, needsTools: boolean, ask: Ask): Promise<Findings> {
  const called = await orRefusal(
    ask({ messages: [user(PROBE_CALL)], tools: [PROBE_TOOL], maxTokens: PROBE_CAP }),
  );
  const shaped = await orRefusal(
    ask({ messages: [user(PROBE_JSON)], schema: PROBE_SCHEMA, maxTokens: PROBE_CAP }),
  );
  const replies = [called, shaped].filter((reply) => typeof reply !== 'string');
  // Two refusals are about the key or the model, and not about either ability.
  if (typeof shaped === 'string' && replies.length === 0) return { errors: [shaped], warnings: [] };

  const tools =
    typeof called !== 'string' && called.message.tool_calls?.[0]?.function.name === PROBE_TOOL.name;
  const json = typeof shaped !== 'string' && shaped.json !== undefined && heldBy(shaped);
  const errors: string[] = [];
  const warnings = replies.flatMap((reply) => reply.warnings ?? []);
  if (!tools)
    (needsTools ? errors : warnings).push(
      `${name} did not call a tool when asked to. ${whatCame(called, ' Use the react strategy, or another model.')}`,
    );
  if (!json)
    warnings.push(
      `${name} gave no JSON that fits a schema, which output, plans and critics need. ${whatCame(shaped)}`,
    );
  else if (json !== 'schema')
    warnings.push(
      `The server cannot hold ${name} to a JSON schema, so a reply that does not fit costs a repair turn.`,
    );
  return { errors, warnings, can: { tools, json } };
}

function orRefusal(reply: Promise<Completion>): Promise<Completion | string> {
  return reply.catch((error: unknown) => {
    if (error instanceof ModelError) return error.message;
    throw error;
  });
}

function heldBy({ dialect: { protocol, flags = [] } }: Completion): Abilities['json'] {
  if (!flags.includes('no_json_schema')) return 'schema';
  return protocol === 'anthropic' || flags.includes('no_json_object') ? 'prompt' : 'json mode';
}

/** A server's error names its own remedy. */
function whatCame(reply: Completion | string, remedy: string = ''): string {
  if (typeof reply === 'string') return reply;
  return (reply.problem?.detail ?? `It replied: "${oneLine(reply.message.content, 200)}".`) + remedy;
}
