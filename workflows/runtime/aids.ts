import { clip } from '../../src/core/text.js';
import { type Agent, ifUsable } from '../agent.js';
import { listTools } from '../text/prompt-parts.js';
import { FAILURES_BEFORE_ESCALATION } from './tools/experience.js';
import type { Run } from './run.js';

/** A plan for the system prompt. It is advice, and never decides when the run ends. */
export async function planFirst(agent: Agent): Promise<string | undefined> {
  if (agent.tools.length === 0) return undefined;
  return agent.phase('plan first', async (agent) => {
    const request = agent.say('planFirst', { tools: agent.tools.map(({ name }) => name).join(', ') });
    const reply = await ifUsable(
      agent.ask('plan', agent.prompt({ request }), { role: 'planner', repairs: 0 }),
    );
    if (!reply) return undefined;
    const plan = clip(reply.text, 1000);
    await agent.note('advice', { plan }, plan);
    return agent.say('advice', { plan });
  });
}

/** Once in a run, at the failed call with this path, a stronger model reads the real errors and gives a hint. */
export async function escalate(
  { setup, state }: Run,
  path: string,
  agent: Agent,
): Promise<string | undefined> {
  const { experience } = state;
  const due =
    setup.aids.escalation &&
    setup.models.escalation &&
    experience.errors.length >= FAILURES_BEFORE_ESCALATION;
  if (!due || (experience.escalatedAt ??= path) !== path) return undefined;
  const request = agent.say('escalate', {
    tools: listTools(agent.tools),
    errors: experience.errors.join('\n\n'),
  });
  const reply = await ifUsable(
    agent.ask('escalate', agent.prompt({ request }), { role: 'escalation', repairs: 0 }),
  );
  const lines = reply?.text.split('\n').filter((line) => line.trim());
  return lines && clip(lines.slice(0, 3).join('\n'), 1000);
}
