// An errand takes any strategy through read, idempotent and unsafe tools, each fed by the one before.
// The model is a function of the request alone. It goes by a request's shape and by words of its own,
// never by perdure's wording, so that it also serves runs that older versions recorded.
import { fileURLToPath } from 'node:url';
import { digest } from '../../../src/core/text.js';
import { fieldsOf, textOf } from '../strategy-scripts.js';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

export const ERRAND_AGENT = {
  approval: ['pay'],
  onUnknownOutcome: 'wait',
  skills: [here('clerk')],
  checks: [{ id: 'paid', module: here('paid.mjs') }],
};

const OPTIONS = {
  'chain-of-thought': { samples: 3 },
  critic: { maxRounds: 4 },
  'tree-of-thoughts': { branches: 2 },
};

/** A twist is `skill` (the clerk does it), `wordy` (results fill the context) or `doubt` (the payment's outcome is unknown). */
export function errand(n, strategy, twist = 'plain') {
  return { strategy, task: `Errand ${n} by ${strategy}, ${twist}.`, options: OPTIONS[strategy] };
}

export function errandModel(request) {
  const text = textOf(request);
  const last = request.messages.at(-1);
  const [, number, strategy, twist] = /Errand (\d+) by ([\w-]+), (\w+)/.exec(text);
  const n = Number(number);
  const found = [...text.matchAll(/\b(stock|price|ticket|receipt)=(\d+)/g)];
  const facts = Object.fromEntries(found.map(([, name, value]) => [name, Number(value)]));
  const known = ['stock', 'price', 'ticket', 'receipt'].flatMap((name) =>
    name in facts ? `${name}=${facts[name]}` : [],
  );
  const report = `Known: ${known.join(' ') || 'nothing'}`;
  const calls = nextCalls(n, facts, twist);

  switch (fieldsOf(request)) {
    case 'steps':
      return { json: { steps: ['Look up', 'Reserve', 'Pay'] } };
    case 'status':
      return { json: { status: 'done' } };
    case 'next,text':
      return {
        json: {
          next: calls[0] ? 'follow_up' : 'answer',
          text: calls[0] ? `What is fact ${known.length}?` : report,
        },
      };
    case 'claims':
      return { json: { claims: calls.map((call) => `Needless <${JSON.stringify(call)}>`) } };
    case 'reason,verdict':
      return { json: { reason: 'It was needed', verdict: 'refuted' } };
    case 'thought,final': {
      const final = text.includes('Hunch ');
      return {
        json: { thought: final ? `Guessed: receipt=${n * 31}` : `Hunch ${digest(last.content)}`, final },
      };
    }
    case 'reason,score':
      return { json: { reason: 'Weighed', score: facts.receipt ? 10 : 6 } };
  }
  if (strategy === 'chain-of-thought') return `Guessing.\nFinal Answer: receipt=${n * 29}`;
  if (request.stop) {
    return calls[0]
      ? `Thought: go on\nAction: ${calls[0].name}\nAction Input: ${JSON.stringify(calls[0].arguments)}`
      : `Thought: done\nFinal Answer: ${report}`;
  }
  if (!request.tools) return strategy === 'reflexion' ? 'Finish the errand' : report;
  if (strategy === 'critic') return { calls: [JSON.parse(/Needless <(.*?)>/.exec(text)[1])] };
  if (twist === 'skill' && calls[0] && !text.includes('You are the clerk'))
    return { calls: [{ name: 'clerk', arguments: { task: 'Run it.' } }] };

  // A plan's step makes one move, and a first attempt stops early, to be judged and made again.
  const stopsEarly =
    strategy === 'plan-execute' || (/reflexion|revise/.test(strategy) && !text.includes('Finish the errand'));
  return !calls[0] || (stopsEarly && last.role === 'tool' && last.content.includes('=')) ? report : { calls };
}

function nextCalls(n, facts, twist) {
  const flags = twist === 'wordy' ? { wordy: true } : {};
  const call = (name, args) => ({ name, arguments: { errand: n, ...args, ...flags } });
  if (facts.receipt) return [];
  if (facts.ticket) return [call('pay', { ticket: facts.ticket, doubt: twist === 'doubt' || undefined })];
  if (facts.stock && facts.price) return [call('reserve', { cost: facts.stock * facts.price })];
  return ['stock', 'price'].filter((fact) => !facts[fact]).map((fact) => call('look_up', { fact }));
}
