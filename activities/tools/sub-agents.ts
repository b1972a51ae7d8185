import picomatch from 'picomatch';
import type { SubAgentConfig } from '../../src/core/agent-file.js';
import type { ToolInfo } from '../../src/core/steps.js';
import type { Effect } from '../../src/core/tools.js';

const SUB_AGENT_TURNS = 200;

export const SUB_AGENT_INPUT = {
  type: 'object',
  properties: {
    task: { type: 'string', minLength: 1, description: 'What to do, and what to report back' },
    context: { type: 'string', description: 'What it must know: it sees nothing of your conversation' },
  },
  required: ['task'],
};

/** What a run needs to know of a sub-agent, given the tools that it can choose among. */
export function describeSubAgent(
  { description, instructions = '', tools: patterns, maxIterations = SUB_AGENT_TURNS }: SubAgentConfig,
  available: readonly ToolInfo[],
): { description: string; effect: Effect; agent: ToolInfo['agent']; unmatched: string[] } {
  const matching = (pattern: string): ToolInfo[] =>
    available.filter(({ name }) => picomatch.isMatch(name, pattern, { dot: true }));
  const tools = [...new Set(patterns?.flatMap(matching) ?? available)];
  const onlyReads = tools.every(({ effect, waitsFor }) => effect === 'read' || waitsFor);
  return {
    description: onlyReads ? `${description}\nSeveral calls in one turn run side by side.` : description,
    // Whatever it does inside is a step with its own effect. This one says whether it can run beside others.
    effect: onlyReads ? 'read' : 'idempotent',
    agent: { instructions, tools: tools.map(({ name }) => name), maxIterations },
    unmatched: patterns?.filter((pattern) => matching(pattern).length === 0) ?? [],
  };
}
