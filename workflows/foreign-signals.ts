/**
 * Any client can signal a workflow with any payload. The SDK fails the workflow task at one that it cannot decode,
 * before a handler sees it, and does so at every retry. These interceptors drop such a signal instead.
 */
import { defaultPayloadConverter, type Payload } from '@temporalio/common';
import { log, patched, workflowInfo, type WorkflowInterceptors } from '@temporalio/workflow';

/** A header that tells `handleSignal` what `activate` found. */
const UNREADABLE = 'perdure-unreadable';

export function interceptors(): WorkflowInterceptors {
  let signals = 0;
  return {
    internals: [
      {
        activate(input, next) {
          for (const { signalWorkflow: signal } of input.activation.jobs ?? []) {
            // The SDK throws at a name with its own prefix.
            const reserved = signal?.signalName?.startsWith('__temporal_');
            if (!signal || (!reserved && (signal.input ?? []).every(isReadable))) continue;
            if (reserved) signal.signalName = 'reserved';
            Object.assign(signal, { input: [], headers: { [UNREADABLE]: {} } });
          }
          next(input);
        },
      },
    ],
    inbound: [
      {
        handleSignal(input, next) {
          const unreadable = UNREADABLE in input.headers;
          // Workers may hold different keys. The marker makes one that can read the signal drop it on replay too.
          const marker = `ignored-signal-${++signals}`;
          if ((unreadable || workflowInfo().unsafe.isReplaying) && patched(marker)) {
            log.warn(`Ignored a ${input.signalName} signal. Send JSON, under a key that the workers hold.`);
            return Promise.resolve();
          }
          if (unreadable)
            throw new Error(
              'Another worker could read a signal that this one cannot; give both the same keys',
            );
          return next(input);
        },
      },
    ],
  };
}

function isReadable(payload: Payload): boolean {
  try {
    defaultPayloadConverter.fromPayload(payload);
    return true;
  } catch {
    return false;
  }
}
