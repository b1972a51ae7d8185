import { defineSignal, log, setDefaultSignalHandler, setHandler } from '@temporalio/workflow';
import { steeredIn } from '../../src/core/checkpoint.js';
import {
  parseSignal,
  type Signal,
  SIGNAL_NAMES,
  type SignalName,
  STEERING_LIMIT,
} from '../../src/core/signals.js';
import { applySignal } from '../../src/core/status.js';
import type { Run } from './run.js';

const DESCRIPTIONS: Record<SignalName, string> = {
  pause: 'Start no new step. Needs no input.',
  resume: 'Go on after a pause or a block. Optional input: {"budget": {"modelCalls": 100}}',
  steer: 'Guide every later model call. Input: "your text"',
  approve: 'Let a call run. Optional input: its step number, or {"step": 4, "arguments": {…}}',
  deny: 'Refuse a call. Optional input: its step number, or {"step": 4, "reason": "…"}',
  resolve: 'Settle an unknown outcome. Input: {"happened": "its result"} or {"retry": true}',
  answer: 'Answer a question. Input: "your text", or {"step": 4, "text": "…"}',
};

/** Control goes by signals alone, since they need no worker to be accepted. */
export function listen(run: Run): void {
  const handle = (name: string, argument?: unknown): void => {
    const signal = parseSignal(name, argument);
    if (signal && receive(run, signal)) return;
    log.warn(`Ignored a ${name} signal. ${DESCRIPTIONS[name as SignalName] ?? ''}`);
  };
  // Set first, so that buffered signals are handled in the order sent. Named handlers would take them name by name.
  setDefaultSignalHandler(handle);
  for (const name of SIGNAL_NAMES) {
    setHandler(defineSignal<[unknown?]>(name), (argument) => handle(name, argument), {
      description: DESCRIPTIONS[name],
    });
  }
}

/** Returns false for a signal that does not fit the state of the run. */
function receive(run: Run, signal: Signal): boolean {
  const { state } = run;
  if (signal.name === 'steer' && steeredIn(state) + signal.text.length > STEERING_LIMIT) return false;
  const question = applySignal(run, signal);
  if (signal.name === 'resume') state.raised = { ...state.raised, ...signal.budget };
  else if (signal.name === 'steer') {
    if (state.fork) state.fork.steering.push({ text: signal.text, from: state.fork.at });
    else state.steering.push(signal.text);
  } else if (signal.name !== 'pause') {
    if (!question) return false;
    state.decisions[question.step] = signal;
  }
  return true;
}
