import type { Conversation } from '../../src/core/checkpoint.js';
import type { Message } from '../../src/core/messages.js';
import type { Outcome } from '../../src/core/run.js';
import type { ToolInfo } from '../../src/core/steps.js';
import type { Agent } from '../agent.js';
import type { Run } from './run.js';

/** Whom a conversation speaks as: the run's agent, or a skill. */
export interface Profile {
  system: string;
  /** All that it may call, whether offered to the model or not. */
  tools: ToolInfo[];
  conversation: Conversation;
  skill?: string;
  /** The loop in which a skill runs. */
  skillLoop(this: void, agent: Agent, messages: Message[]): Promise<Outcome>;
}

export function mainProfile({ setup, state }: Run, skillLoop: Profile['skillLoop']): Profile {
  const tools = setup.tools.filter(({ hidden }) => hidden !== 'skill');
  return { system: setup.system, tools, conversation: state, skillLoop };
}

/** A skill reads its own files, and calls no other skill. */
export function skillProfile(run: Run, caller: Profile, skill: string, instructions: string): Profile {
  const system = [instructions, run.say('skillFiles'), caller.system].join('\n\n');
  return { ...caller, system, skill, tools: run.setup.tools.filter((tool) => !tool.skill) };
}
