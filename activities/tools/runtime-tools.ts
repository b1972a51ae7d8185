import picomatch from 'picomatch';
import { z } from 'zod';
import type { AgentConfig } from '../../src/core/agent-file.js';
import { defineTool, type ToolDefinition } from '../../src/core/tools.js';
import { type ToolRegistry, registeredTool } from './registry.js';

const FOUND_TOOLS = 5;

/** Adds the runtime's own tools to a kit, and marks every tool that needs approval. */
export function addRuntimeTools(
  registry: ToolRegistry,
  agent: AgentConfig,
  memoryTools: readonly ToolDefinition[],
): void {
  const findable = [...registry.tools.values()].map(({ info: { name, description, input } }) => ({
    name,
    description,
    input,
  }));
  const findTools = defineTool({
    name: 'find_tools',
    description: 'Find more tools, when none of these fits',
    input: z.object({ need: z.string() }),
    effect: 'read',
    run: async ({ need }) =>
      (await import('../memory/tool-router.js')).rankTools(need, findable).slice(0, FOUND_TOOLS),
  });
  for (const tool of [...memoryTools, findTools]) registry.tools.set(tool.name, registeredTool(tool));
  if (registry.skills.length > 0)
    registry.tools.set('read_skill_file', registeredTool(skillFileReader(), { hidden: 'skill' }));

  for (const pattern of agent.approval) {
    const matches = picomatch(pattern, { dot: true });
    const gated = [...registry.tools.values()].filter(({ info }) => matches(info.name));
    for (const { info } of gated) info.approval = true;
    if (gated.length === 0)
      registry.warnings.push(`approval: "${pattern}" matches no tool; check its spelling`);
  }
}

/** `read_file` over a skill's own folder. */
export function skillFileReader(dir?: string): ToolDefinition {
  return defineTool({
    name: 'read_skill_file',
    description: "Read one of this skill's files, by its path in the skill's folder",
    input: z.object({
      path: z.string(),
      offset: z.int().optional(),
      limit: z.int().optional(),
      column: z.int().optional(),
    }),
    effect: 'read',
    async run(args, context) {
      if (!dir) throw new Error('Only a skill can read its files');
      const { fileTools } = await import('./files/index.js');
      const { runTool } = await import('./run-tool.js');
      const readFile = fileTools({ root: dir, write: false }).find(({ name }) => name === 'read_file')!;
      const { status, content } = await runTool(readFile, args, context);
      if (status !== 'ok') throw new Error(content);
      return content;
    },
  });
}
