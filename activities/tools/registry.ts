import type { AgentConfig } from '../../src/core/agent-file.js';
import { messageOf } from '../../src/core/errors.js';
import type { ToolInfo } from '../../src/core/steps.js';
import type { Toolbox, ToolDefinition } from '../../src/core/tools.js';
import type { Skill } from '../context/skills.js';
import { specOf, timeLimitOf } from './run-tool.js';

interface RegisteredTool {
  definition: ToolDefinition;
  info: ToolInfo;
}

/** All that an agent can call. A fault is listed rather than thrown, so that `check` can show every one. */
export interface ToolRegistry {
  tools: Map<string, RegisteredTool>;
  skills: Skill[];
  /** The agent cannot run with these. */
  errors: string[];
  /** Skills that cannot be used. The agent runs without them. */
  skillErrors: string[];
  warnings: string[];
  close(): Promise<void>;
}

/** Names that the runtime keeps for its own tools. */
const RESERVED = ['find_tools', 'read_skill_file', 'mistakes_resolve', 'memory_remember', 'memory_recall'];

const SKILL_INPUT = {
  type: 'object',
  properties: { task: { type: 'string' }, context: { type: 'string' } },
  required: ['task'],
};

export function registeredTool(definition: ToolDefinition, extra: Partial<ToolInfo> = {}): RegisteredTool {
  const timeoutMs = timeLimitOf(definition);
  return {
    definition,
    info: {
      ...specOf(definition),
      effect: definition.effect ?? 'unsafe',
      timeoutMs,
      ...(definition.inline && { inline: true }),
      ...extra,
    },
  };
}

export async function loadRegistry(
  agent: AgentConfig,
  own: readonly ToolDefinition[] = [],
): Promise<ToolRegistry> {
  const boxes: Toolbox[] = [];
  const registry: ToolRegistry = {
    tools: new Map(),
    skills: [],
    errors: [],
    skillErrors: [],
    warnings: [...agent.warnings],
    async close() {
      await Promise.allSettled(boxes.splice(0).map(async (box) => box.close?.()));
    },
  };
  const add = (definition: ToolDefinition, extra?: Partial<ToolInfo>): void => {
    const { name } = definition;
    if (definition.inline && definition.effect !== 'read')
      registry.errors.push(
        `The tool ${name} is inline, so a crash may repeat it; give it effect: 'read', or drop inline`,
      );
    if (registry.tools.has(name) || RESERVED.includes(name))
      registry.errors.push(`Two tools are named ${name}; rename one`);
    else registry.tools.set(name, registeredTool(definition, extra));
  };
  const taken = (): Set<string> => new Set([...RESERVED, ...registry.tools.keys()]);

  for (const [index, tool] of own.entries()) {
    try {
      add((await import('./modules.js')).checkedTool(tool, index, "The worker's tools"));
    } catch (error) {
      registry.errors.push(messageOf(error));
    }
  }
  for (const { taskQueue, ...tool } of agent.tools.activities) {
    const definition = { ...tool, run: onlyInRuns };
    const fault = (await import('./modules.js')).inputFault(definition);
    if (fault) registry.errors.push(`tools.activities, ${tool.name}: input: ${fault}`);
    else add(definition, { taskQueue });
  }
  for (const open of toolboxesOf(agent, taken)) {
    try {
      const box = await open();
      boxes.push(box);
      box.tools.forEach((tool) => add(tool));
      registry.warnings.push(...(box.warnings ?? []));
    } catch (error) {
      registry.errors.push(messageOf(error));
    }
  }

  if (agent.skills.length > 0) {
    const { loadSkills, skillToolNames } = await import('../context/skills.js');
    const { skills, errors, warnings } = await loadSkills(agent.skills, agent);
    Object.assign(registry, { skills, skillErrors: errors, warnings: [...registry.warnings, ...warnings] });
    skillToolNames(skills, taken()).forEach((name, index) => {
      const { description } = skills[index]!;
      // Whatever a skill does inside is a step with its own effect.
      add({ name, description, input: SKILL_INPUT, effect: 'idempotent', run: onlyInRuns }, { skill: name });
    });
  }
  return registry;
}

function onlyInRuns(): never {
  throw new Error('This tool needs a run: it is a skill, or an activity of another worker');
}

/** Each toolbox is imported only by an agent that uses it. */
function toolboxesOf(agent: AgentConfig, taken: () => Set<string>): (() => Promise<Toolbox>)[] {
  const { math, clock, files, shell, web, modules, mcp } = agent.tools;
  const toolboxes: (false | undefined | (() => Promise<Toolbox>))[] = [
    math && (async () => ({ tools: (await import('./math/index.js')).mathTools })),
    clock && (async () => ({ tools: (await import('./clock.js')).clockTools })),
    files && (async () => ({ tools: (await import('./files/index.js')).fileTools(files) })),
    shell && (async () => ({ tools: (await import('./shell/index.js')).shellTools(shell, agent) })),
    web && (async () => ({ tools: (await import('./web/index.js')).webTools(web, agent.env) })),
    ...modules.map((path) => async () => (await import('./modules.js')).loadToolModule(path)),
    ...Object.entries(mcp).map(([name, server]) => async () => {
      const { connectMcp } = await import('./mcp/index.js');
      return connectMcp(name, server, { dir: agent.dir, env: agent.env, taken: taken() });
    }),
  ];
  return toolboxes.filter((open) => typeof open === 'function');
}
