import type { AgentConfig } from '../../src/core/agent-file.js';
import type { Toolbox } from '../../src/core/tools.js';

/** With `usesFolder`, its tools may touch the files of a run's workspace. */
type Opener = () => Promise<Toolbox & { usesFolder?: true }>;

/** Each toolbox is imported only by an agent that uses it. */
export function toolboxesOf(agent: AgentConfig, taken: () => Set<string>): Opener[] {
  const { math, clock, files, shell, web, modules, mcp } = agent.tools;
  const toolboxes: (false | undefined | Opener)[] = [
    math && (async () => ({ tools: (await import('./math/index.js')).mathTools })),
    clock && (async () => ({ tools: (await import('./clock.js')).clockTools })),
    files &&
      (async () => ({
        tools: (await import('./files/index.js')).fileTools(files, agent),
        usesFolder: true,
      })),
    shell &&
      (async () => ({
        tools: (await import('./shell/index.js')).shellTools(shell, agent),
        usesFolder: true,
      })),
    web && (async () => ({ tools: (await import('./web/index.js')).webTools(web, agent.env) })),
    ...modules.map((path) => async () => ({
      ...(await (await import('./modules.js')).loadToolModule(path)),
      usesFolder: true as const,
    })),
    ...Object.entries(mcp).map(([name, server]) => async () => {
      const { connectMcp } = await import('./mcp/index.js');
      return connectMcp(name, server, { dir: agent.dir, env: agent.env, taken: taken() });
    }),
  ];
  return toolboxes.filter((open) => typeof open === 'function');
}
