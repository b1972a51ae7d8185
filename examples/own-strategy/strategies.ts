import { defineStrategy } from 'perdure/workflows';
import { z } from 'zod';

const SIDES = ['for', 'against'];

/** Two sides argue, each hearing the other's last round, and a judge answers. Exported as the workflow type `debate`. */
export const debate = defineStrategy({
  options: z.strictObject({ rounds: z.int().min(1).default(2) }),

  async run(agent, { rounds }) {
    const debated = await agent.loop<string, string>('round', '', async (agent, before, round) => {
      const speeches = await agent.map('side', SIDES, async (agent, side) => {
        const request = `${before}\nArgue ${side}, in two sentences.`.trim();
        return `${side}: ${(await agent.ask('argue', agent.prompt({ request }))).text}`;
      });
      const heard = speeches.join('\n');
      await agent.note('speeches', speeches, heard);
      return round < rounds ? { next: heard } : { done: heard };
    });

    const request = `${debated}\n\nWeigh these arguments and answer the task.`;
    const { text } = await agent.ask('judge', agent.prompt({ request }), { role: 'critic' });
    return { answer: text, stopReason: 'answered' };
  },
});
