import { createInterface } from 'node:readline/promises';
import type { Perdure } from '../client/perdure.js';
import { messageOf, UsageError } from '../core/errors.js';
import type { Pending } from '../core/run.js';
import { jsonObjectFrom } from './input.js';
import { tell } from './output.js';

export function hasTerminal(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY;
}

/** Asks the person at the terminal to settle a question. False where they leave it open. */
export async function askPerson(
  perdure: Perdure,
  id: string,
  pending: Pending,
  signal: AbortSignal,
): Promise<boolean> {
  const { step, kind, tool } = pending;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const left = new AbortController();
  terminal.on('SIGINT', () => left.abort()).on('close', () => left.abort());
  const ask = (question: string): Promise<string> =>
    terminal.question(question, { signal: AbortSignal.any([signal, left.signal]) });
  const choices: Record<string, () => Promise<void>> =
    kind === 'approval'
      ? {
          y: () => perdure.approve(id, { step }),
          n: async () =>
            perdure.deny(id, { step, reason: (await ask('Reason (optional): ')).trim() || undefined }),
          e: async () =>
            perdure.approve(id, {
              step,
              arguments: jsonObjectFrom(await ask('Arguments: '), 'The arguments'),
            }),
        }
      : {
          h: async () => perdure.resolve(id, { step, happened: await ask('Its result: ') }),
          r: () => perdure.resolve(id, { step, retry: true }),
        };
  tell(
    `Step ${step} ${kind === 'approval' ? 'needs approval' : 'has an unknown outcome'}: ${tool} ${JSON.stringify(pending.arguments, undefined, 2)}`,
  );
  try {
    for (;;) {
      const menu =
        kind === 'approval' ? 'Approve? [y]es, [n]o, [e]dit, [l]ater: ' : 'It [h]appened, [r]etry, [l]ater: ';
      const letter = (await ask(menu)).trim().charAt(0).toLowerCase();
      if (letter === 'l') return false;
      try {
        if (choices[letter]) return await choices[letter]().then(() => true);
      } catch (error) {
        if (!(error instanceof UsageError)) throw error;
        tell(messageOf(error));
      }
    }
  } catch (error) {
    if (signal.aborted || left.signal.aborted) return signal.aborted;
    throw error;
  } finally {
    terminal.close();
  }
}
