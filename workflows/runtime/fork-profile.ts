import type { Models } from '../../src/core/steps.js';
import type { Run } from './run.js';

/** Chooses a fork's wording and default limits again, where its models are not the original's. */
export async function followModels(run: Run, models: Models): Promise<void> {
  const { state, setup, strategy } = run;
  const kindsOf = (some: Models): string =>
    JSON.stringify(Object.entries(some).map(([role, { name, small }]) => [role, name, small]));
  if (kindsOf(models) === kindsOf(setup.models)) return;
  const { wording, defaults } = await run.gate.bookkeep(
    'chooseProfile',
    { strategy, models },
    'choose wording',
  );
  state.setup = { ...setup, wording };

  // The limits change at the fork's step, as if they had been given there.
  const changed = (setup.defaulted ?? [])
    .filter((key) => state.input.options?.[key] === undefined && setup.options[key] !== defaults[key])
    .map((key) => [key, defaults[key]!] as const);
  const fork = state.fork!;
  if (changed.length > 0)
    fork.options = [...(fork.options ?? []), { from: fork.at, options: Object.fromEntries(changed) }];
}
