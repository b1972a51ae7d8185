import { z } from 'zod';
import type { AgentConfig } from '../../src/core/agent-file.js';
import { defineTool, type ToolContext, type ToolDefinition, type ToolSpec } from '../../src/core/tools.js';
import { Annotated, type BuiltInTool, formOf } from './built-in.js';
import { localEnvironment } from './environment.js';
import { runTool } from './run-tool.js';

const FOUND_TOOLS = 5;

export function toolFinder(tools: readonly ToolSpec[]): ToolDefinition {
  const specs = tools.map(({ name, description, input }) => ({ name, description, input }));
  return defineTool({
    name: 'find_tools',
    description: 'Find more tools, when none of these fits',
    input: z.object({ need: z.string() }),
    effect: 'read',
    run: async ({ need }) =>
      (await import('../memory/tool-router.js')).rankTools(need, specs).slice(0, FOUND_TOOLS),
  });
}

/** `read_file` over a skill's own folder. */
export function skillFileReader(agent: AgentConfig, dir?: string): BuiltInTool {
  async function read(args: unknown, context: ToolContext, capable: boolean): Promise<Annotated> {
    if (!dir) throw new Error('Only a skill can read its files');
    const { readFile } = await import('./files/index.js');
    const environment = localEnvironment(dir);
    const { status, content, text, pictures } = await runTool(formOf(readFile(agent), capable), args, {
      ...context,
      environment,
    });
    if (status !== 'ok') throw new Error(content);
    return new Annotated(content, { text, pictures });
  }
  return {
    name: 'read_skill_file',
    description: "Read one of this skill's files, by its path in the skill's folder",
    input: z.object({
      path: z.string(),
      offset: z.int().optional(),
      limit: z.int().optional(),
      column: z.int().optional(),
    }),
    effect: 'read',
    run: (args, context) => read(args, context, false),
    capable: { run: (args, context) => read(args, context, true) },
  };
}
