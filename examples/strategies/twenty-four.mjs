import { evaluate } from 'mathjs';

const numbersIn = (text) => (text.match(/\d+/g) ?? []).map(Number);
const sorted = (numbers) => numbers.toSorted((a, b) => a - b).join(' ');

/** Passes a draft that holds an expression which makes 24 from the task's last four numbers. */
export default function twentyFour({ task, draft }) {
  const given = sorted(numbersIn(task).slice(-4));
  const expressions = draft.replaceAll('×', '*').match(/[\d(][\d\s()+*/-]*[\d)]/g) ?? [];
  const solves = (expression) => {
    try {
      return sorted(numbersIn(expression)) === given && Math.abs(evaluate(expression) - 24) < 1e-9;
    } catch {
      return false;
    }
  };
  const detail = `No expression here makes 24 from ${given}.`;
  return { failures: expressions.some(solves) ? [] : [{ rule: 'twenty-four', detail }] };
}
