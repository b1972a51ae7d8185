// Strategies that use only what release 1's docs show. Never change this file to suit a later release.
import { type Agent, defineRevise, defineStrategy, useTools } from 'perdure/workflows';
import { z } from 'zod';

const portsSchema = z.object({ ports: z.array(z.string()) });

async function lookUp(agent: Agent, port: string): Promise<string> {
  const [result] = await agent.call([{ name: 'tide', arguments: { port } }]);
  return `${port} ${result.status} ${result.content}`;
}

export const survey = defineStrategy({
  options: z.strictObject({ rounds: z.int().default(1) }),
  async run(agent, { rounds }) {
    const { ports } = await agent.extract('ports', agent.prompt(), portsSchema, { role: 'planner' });
    const tides = await agent.map('port', ports, lookUp);
    await agent.note('tides', tides, tides.join());
    const draft = await agent.loop<string, string>('round', tides.join(), async (agent, before, round) => {
      const { text } = await agent.ask('shorten', agent.prompt({ request: `Echo <${before}>` }));
      await agent.keep(text);
      return round < rounds ? { next: text } : { done: text };
    });
    const request = `Echo <${draft}>`;
    const { answer, stopReason } = await agent.phase('last', (agent) =>
      useTools(agent, agent.prompt({ request }), { maxIterations: 2 }),
    );
    return { answer, stopReason };
  },
});

export const counting = defineRevise<{ count: number }>({
  produce: () => ({ count: 1 }),
  check: (_agent, { count }) => ({ failures: count < 2 ? [{ rule: 'few', detail: 'Too few' }] : [] }),
  revise: (_agent, { count }) => ({ count: count + 1 }),
});
