import type { Conversation } from '../../src/core/checkpoint.js';
import { assistant, type Message, transcript, user } from '../../src/core/messages.js';
import type { Completion, Role } from '../../src/core/model.js';
import { taskOf } from '../../src/core/run-input.js';
import { clip } from '../../src/core/text.js';
import { type AskOptions, type Reply, type Round, UnusableReplies } from '../agent.js';
import { splitForSummary, roomIn, fractionUsed, clipToFit } from './compaction.js';
import type { Scope } from './journal.js';
import { callModel, type PlannedCall } from './model-call.js';
import type { Profile } from './profile.js';
import { type Size, sizeOf } from './prompts.js';
import type { Run } from './run.js';

const REPAIRS = 2;
const LONGEST_SUMMARY = 2000;

interface Asking {
  messages: readonly Message[];
  repairs: number;
  /** Set just after a compaction, so that a prompt that is still too long is clipped and not summarised again. */
  compacted?: true;
}
type Call = PlannedCall<Round<Asking, Reply>>;

/** Gets one usable reply. Each round is a single model call: a compaction, the question, or a repair. */
export function ask(
  run: Run,
  scope: Scope,
  profile: Profile,
  messages: readonly Message[],
  options: AskOptions,
): Promise<Reply> {
  const { conversation } = profile;
  const tools = options.tools?.length ? options.tools : undefined;
  return scope.loop<Asking, Reply>('', { messages, repairs: 0 }, (_scope, asking, round) => {
    const plan = (role: Role): Call | { impossible: string } => {
      const room = roomIn(run.model(role), run.state.learned[role]);
      const prompt = { messages: steered(run, asking.messages), tools };
      conversation.heard = run.state.steering.length;
      const suffix = round > 1 ? ` ${round}` : '';
      if (!asking.compacted && fractionUsed(prompt, room) > 1) {
        const compaction = compact(
          run,
          profile,
          `${scope.path} / compact${suffix}`,
          { ...asking, ...prompt },
          room,
        );
        if (compaction) return compaction;
      }
      const fitted = clipToFit(prompt, room);
      if (!fitted) return { impossible: tooLong(run, role, sizeOf(prompt), room) };
      const again =
        asking.repairs > 0
          ? ` / repair${suffix}`
          : asking.compacted && round === 2
            ? ''
            : suffix && ` / try${suffix}`;
      const { schema, stop, temperature } = options;
      return {
        path: scope.path + again,
        request: { messages: fitted, tools, schema, stop, temperature },
        conclude: (result) =>
          'overflow' in result
            ? { next: { messages: prompt.messages, repairs: asking.repairs } }
            : judge(run, conversation, { messages: fitted, repairs: asking.repairs }, result, options),
      };
    };
    return callModel(run, { path: scope.path, role: options.role ?? profile.role, profile }, plan);
  });
}

/** Adds the steering that this conversation has not heard yet. */
function steered(run: Run, messages: readonly Message[]): readonly Message[] {
  if (run.state.steering.length === 0) return messages;
  const heard = messages.filter((message) => message.role === 'user' && message.pinned === 'steering').length;
  const news = run.state.steering.slice(heard).map((text) => user(run.say('steering', { text })));
  return [...messages, ...news.map((message): Message => ({ ...message, pinned: 'steering' }))];
}

function judge(
  run: Run,
  conversation: Conversation,
  asking: Asking,
  result: Completion,
  options: AskOptions,
): Round<Asking, Reply> {
  const { message, json } = result;
  const reply = {
    text: message.content,
    calls: message.tool_calls ?? [],
    json,
    history: [...asking.messages, message],
  };
  const problem =
    result.problem?.detail ??
    (reply.calls.length > 0 && !options.tools?.length ? run.say('noTools') : options.objection?.(reply));
  if (problem === undefined) {
    if (reply.text && !options.schema && (options.role ?? 'main') === 'main')
      conversation.latest = reply.text;
    return { done: reply };
  }
  if (options.asIs) return { done: { ...reply, problem } };
  if (asking.repairs >= (options.repairs ?? REPAIRS)) throw new UnusableReplies(problem);
  const refused = assistant(clip(reply.text.trim(), 2000) || run.say('noReply'));
  const messages = [...asking.messages, refused, user(run.say('repair', { problem }))];
  return { next: { messages, repairs: asking.repairs + 1 } };
}

/** The call that puts a summary in place of the older turns; undefined where there are too few to help. */
function compact(
  run: Run,
  { input }: Profile,
  path: string,
  { messages, repairs }: Asking,
  room: Size,
): Call | undefined {
  const { kept, old, recent } = splitForSummary(messages, room);
  if (fractionUsed({ messages: old }, room) < 0.1) return undefined;
  const maxTokens = Math.min(LONGEST_SUMMARY, Math.ceil(room.tokens * 0.15));
  const task = run.say('overallTask', { task: clip(taskOf(input), Math.ceil(room.tokens / 2)) });
  const request = clipToFit(
    { messages: [{ role: 'system', content: `${task}\n\n${run.say('compact')}` }, user(transcript(old))] },
    room,
  );
  if (!request) return undefined;
  return {
    path,
    request: { messages: request, maxTokens },
    conclude(result) {
      if ('overflow' in result) return { next: { messages, repairs } };
      // A summary that was cut short is still better than none.
      const usable = !result.problem || result.problem.kind === 'truncated';
      const text = usable ? clip(result.message.content.trim(), maxTokens * 4) : '';
      const summary = user(text ? run.say('summary', { summary: text }) : run.say('noSummary'));
      return { next: { messages: [...kept, summary, ...recent], repairs, compacted: true } };
    },
  };
}

function tooLong(run: Run, role: Role, size: Size, room: Size): string {
  return `The prompt needs about ${size.tokens} tokens and cannot be cut to the ${room.tokens} that ${run.model(role).name} has room for. Give the agent a model with a larger window, or raise contextTokens.`;
}
