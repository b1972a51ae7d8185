// The tools of an errand: two facts to look up, a reservation that needs both, and a payment that needs that.
import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export const RESULTS = {
  look_up: ({ errand, fact }) => `${fact}=${fact === 'stock' ? errand + 7 : errand * 3 + 11}`,
  reserve: ({ errand, cost }) => `ticket=${cost * 13 + errand}`,
  pay: ({ ticket }) => `receipt=${ticket * 17 + 5}`,
};
const EFFECTS = { look_up: 'read', reserve: 'idempotent', pay: 'unsafe' };

/** Every time that a tool took effect. */
export function readEffects(log) {
  const lines = existsSync(log) ? readFileSync(log, 'utf8').split('\n').slice(0, -1) : [];
  return lines.map((line) => JSON.parse(line));
}

/** Each waits before and after it takes effect, so that a kill can fall on either side. */
export function errandTools({ log, bank, delayMs = 0, tell = (_moment) => {} } = {}) {
  return Object.entries(RESULTS).map(([name, resultOf]) => ({
    name,
    description: `The errand's ${name}`,
    input: { type: 'object', properties: { errand: { type: 'integer' } } },
    effect: EFFECTS[name],
    async run(args, { idempotencyKey: key }) {
      const result = resultOf(args);
      const again = args.doubt && log && readEffects(log).some((effect) => effect.key === key);
      tell(`before ${name}`);
      await sleep(delayMs);
      if (log) appendFileSync(log, `${JSON.stringify({ tool: name, errand: args.errand, key, result })}\n`);
      tell(`after ${name}`);
      await sleep(delayMs);
      if (bank && name === 'pay') await fetch(bank, { method: 'POST', body: JSON.stringify(args) });
      if (args.doubt && !again)
        throw Object.assign(new Error('the line dropped'), { name: 'OutcomeUnknown' });
      return args.wordy ? `${result} ${'and so on '.repeat(800)}` : result;
    },
  }));
}
