import { defineSignal, log, setDefaultSignalHandler, setHandler } from '@temporalio/workflow';
import { steeredIn } from '../../src/core/checkpoint.js';
import { PAUSED_BY_OPERATOR } from '../../src/core/run.js';
import {
  answeredBy,
  parseSignal,
  type Signal,
  SIGNAL_NAMES,
  type SignalName,
  STEERING_LIMIT,
} from '../../src/core/signals.js';
import type { Run } from './run.js';

const DESCRIPTIONS: Record<SignalName, string> = {
  pause: 'Start no new step. Needs no input.',
  resume: 'Go on after a pause or a block. Optional input: {"budget": {"modelCalls": 100}}',
  steer: 'Guide every later model call. Input: "your text"',
  approve: 'Let a call run. Optional input: its step number, or {"step": 4, "arguments": {…}}',
  deny: 'Refuse a call. Optional input: its step number, or {"step": 4, "reason": "…"}',
  resolve: 'Settle an unknown outcome. Input: {"happened": "its result"} or {"retry": true}',
};

/** Control goes by signals alone, since they need no worker to be accepted. */
export function listen(run: Run): void {
  const handle = (name: string, argument?: unknown): void => {
    const signal = parseSignal(name, argument);
    if (signal && obey(run, signal)) return;
    log.warn(`Ignored a ${name} signal. ${DESCRIPTIONS[name as SignalName] ?? ''}`);
  };
  // This takes the signals that came before the first task in their order; a handler by name takes its own first.
  setDefaultSignalHandler(handle);
  for (const name of SIGNAL_NAMES) {
    setHandler(defineSignal<[unknown?]>(name), (argument) => handle(name, argument), {
      description: DESCRIPTIONS[name],
    });
  }
}

function obey({ state, blocks }: Run, signal: Signal): boolean {
  switch (signal.name) {
    case 'pause':
      state.paused ??= PAUSED_BY_OPERATOR;
      return true;
    case 'resume':
      state.raised = { ...state.raised, ...signal.budget };
      delete state.paused;
      blocks.clear();
      return true;
    case 'steer':
      if (steeredIn(state) + signal.text.length > STEERING_LIMIT) return false;
      if (state.fork) state.fork.steering.push({ text: signal.text, from: state.fork.at });
      else state.steering.push(signal.text);
      return true;
    default: {
      const question = answeredBy(signal, state.pending);
      if (!question) return false;
      state.pending.splice(state.pending.indexOf(question), 1);
      state.decisions[question.step] = signal;
      return true;
    }
  }
}
