import { assistant, type Message, user } from '../../src/core/messages.js';
import type { Outcome } from '../../src/core/run.js';
import type { OptionsOf } from '../../src/core/strategies.js';
import type { Agent, Reply } from '../agent.js';
import { finalAnswerOf } from '../text/final-answer.js';
import { listTools } from '../text/prompt-parts.js';
import { parseReactTurn } from '../text/react-turn.js';
import { countRepeats, NO_REPEATS } from './repeats.js';
import { lastCall, limitAt, shown, type Turn } from './tool-loop.js';

/** ReAct (Yao et al. 2022): thought, action and observation as text, for models without function calling. */
export function react(agent: Agent, options: OptionsOf<'react'>): Promise<Outcome> {
  return reasonAndAct(agent, agent.prompt(), options);
}

export function reasonAndAct(
  agent: Agent,
  [system, ...rest]: Message[],
  limits: Partial<OptionsOf<'react'>> = {},
): Promise<Outcome> {
  const guide = agent.say('react', {
    tools: listTools(agent.tools),
    names: agent.tools.map(({ name }) => name).join(', '),
  });
  const messages: Message[] = [{ role: 'system', content: `${system?.content}\n\n${guide}` }, ...rest];

  return agent.loop<Turn, Outcome>(
    'turn',
    { messages, repeats: NO_REPEATS, latest: '' },
    async (agent, turn, n) => {
      const parse = ({ text }: Reply): ReturnType<typeof parseReactTurn> => parseReactTurn(text, agent.tools);
      const limit = limitAt(turn, n, limits);
      if (limit) {
        const stillActs = (reply: Reply): string | undefined =>
          parse(reply).kind === 'action' ? agent.say('noTools') : undefined;
        const { answer } = await lastCall(agent, turn, limit, stillActs);
        return { done: { answer: finalAnswerOf(answer) ?? answer, stopReason: limit } };
      }

      const reply = await agent.ask('think', turn.messages, {
        stop: ['\nObservation:'],
        objection(candidate) {
          const parsed = parse(candidate);
          return parsed.kind === 'unusable'
            ? agent.say('reactFormat', { reason: parsed.reason.replace(/\.$/, '') })
            : undefined;
        },
      });
      const step = parse(reply);
      if (step.kind === 'unusable') throw new Error('An unusable turn was accepted');
      if (step.kind === 'answer') return { done: { answer: step.answer, stopReason: 'answered' } };

      const results = await agent.call([{ name: step.tool, arguments: step.input }]);
      const result = results[0]!;
      const repeats = countRepeats(
        turn.repeats,
        [{ name: step.tool, arguments: JSON.stringify(step.input) }],
        results,
      );
      const observation = user(agent.say('observation', { result: shown(agent, result, repeats) }));
      // The transcript keeps the turn only up to its action: whatever the model invented after it is cut.
      const messages = [...reply.history.slice(0, -1), assistant(step.transcript), observation];
      return { next: { messages, repeats, latest: result.status === 'ok' ? result.content : turn.latest } };
    },
  );
}
