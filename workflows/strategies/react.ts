import { attachmentsIn } from '../../src/core/attachments.js';
import { assistant, type Message, user } from '../../src/core/messages.js';
import type { Outcome } from '../../src/core/run.js';
import type { OptionsOf } from '../../src/core/strategies.js';
import { clip } from '../../src/core/text.js';
import type { Agent, Reply } from '../agent.js';
import { behavioursOf } from '../compat/behaviours.js';
import { finalAnswerOf } from '../text/final-answer.js';
import { listTools } from '../text/prompt-parts.js';
import { parseReactTurn, plainAnswer, type ReactTurn } from '../text/react-turn.js';
import { textToParse } from '../text/thinking.js';
import { countRepeats, NO_REPEATS } from './repeats.js';
import { shown } from './tool-loop.js';
import { lastCall, limitAt, type Limits, type Turn, warned } from './turn-limits.js';

/** A small model copies an example's action, so it had best be a real one: a tool, with the argument shown. */
const EXAMPLES = [
  ['read_file', 'reactFileExample', 'path'],
  ['unit_convert', 'reactUnitExample', 'from_unit'],
  ['evaluate_expression', 'reactMathExample', 'expression'],
] as const;
/** Longer work stays as it is, where compaction and the prompt cache can serve it. */
const LONGEST_RECAP = 8000;

/** ReAct (Yao et al. 2022): thought, action and observation as text, for models without function calling. */
export function react(agent: Agent, options: OptionsOf<'react'>): Promise<Outcome> {
  return reasonAndAct(agent, agent.prompt(), options, { final: agent.version >= 2 });
}

export function reasonAndAct(
  agent: Agent,
  [system, ...rest]: Message[],
  limits: Limits = {},
  { final }: { final?: boolean } = {},
): Promise<Outcome> {
  const names = agent.tools.map(({ name }) => name);
  const offers = (tool: string, argument: string): boolean =>
    behavioursOf(agent).tellsOwnToolsFromBuiltIns
      ? agent.tools.some(({ name, input }) => name === tool && argument in Object(input.properties))
      : names.includes(tool);
  const real = EXAMPLES.filter(([tool, , argument]) => offers(tool, argument)).map(([, phrase]) =>
    agent.say(phrase),
  );
  const examples = real.join('\n\n') || agent.say('reactExample');
  const guide = agent.say('react', { examples, tools: listTools(agent.tools), names: names.join(', ') });
  const messages: Message[] = [{ role: 'system', content: `${system?.content}\n\n${guide}` }, ...rest];
  // Told to add "Final Answer:" to a plain answer, a small model repeats itself or copies an example's.
  const parse = (reply: Reply): ReactTurn => {
    const text = textToParse(agent, reply.text);
    return (
      (agent.small && plainAnswer(text, agent.tools)) || parseReactTurn(text, agent.tools, agent.version)
    );
  };

  return agent.loop<Turn, Outcome>(
    'turn',
    { messages, repeats: NO_REPEATS, latest: '' },
    async (agent, turn, n) => {
      const limit = limitAt(agent, turn, n, limits);
      if (limit) {
        const stillActs = (reply: Reply): string | undefined =>
          parse(reply).kind === 'action' ? agent.say('noTools') : undefined;
        const closing = { ...turn, messages: recap(agent, turn.messages, [system!, ...rest]) };
        const { answer } = await lastCall(agent, closing, limit, stillActs);
        return { done: { answer: finalAnswerOf(textToParse(agent, answer)) ?? answer, stopReason: limit } };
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
      // The transcript keeps the turn only up to its action: whatever the model invented after it is cut.
      const history = [...reply.history.slice(0, -1), assistant(step.transcript)];
      if (step.kind === 'answer') {
        const { answer } = step;
        const review = final ? await agent.review(answer) : undefined;
        if (!review?.goOn) return { done: { answer, stopReason: review?.stopReason ?? 'answered' } };
        return { next: { messages: [...history, ...review.goOn], repeats: NO_REPEATS, latest: answer } };
      }

      const results = await agent.call([{ name: step.tool, arguments: step.input }]);
      const result = results[0]!;
      const repeats = countRepeats(
        agent,
        turn.repeats,
        [{ name: step.tool, arguments: JSON.stringify(step.input) }],
        results,
      );
      const observed = agent.say('observation', { result: shown(agent, result, repeats) });
      const observation = user(
        result.status === 'error' ? `${observed}\n${agent.say('failedAction')}` : observed,
        result.attachments,
      );
      const messages = warned(agent, [...history, observation], n, limits);
      return { next: { messages, repeats, latest: result.status === 'ok' ? result.content : turn.latest } };
    },
  );
}

/** The turns as one text, each once. Shown them as its own turns, a small model only writes one more action. */
function recap(agent: Agent, messages: Message[], given: Message[]): Message[] {
  const known = new Set(given.map(({ content }) => content));
  const turns: string[] = [];
  for (const { role, content } of messages.slice(1).filter(({ content }) => !known.has(content)))
    turns.push(role === 'assistant' ? content : `${turns.pop() ?? ''}\n${content}`);
  const work = [...new Set(turns)].join('\n').trim();
  // One text has no place for the pictures of its turns.
  if (work.length > LONGEST_RECAP || attachmentsIn(messages).length > attachmentsIn(given).length)
    return messages;
  return [...given, user(agent.say('workSoFar', { work, task: clip(given.at(-1)!.content, 2000) }))];
}
