export default function prime({ draft }) {
  const n = Number(draft.match(/\d+/g)?.find((digits) => digits > 90 && digits < 100));
  if (!n) return { failures: [{ rule: 'range', detail: 'The answer names no number between 90 and 100.' }] };
  const factor = [2, 3, 5, 7].find((divisor) => n % divisor === 0);
  return {
    failures: factor ? [{ rule: 'prime', subject: `${n}`, detail: `${n} divides by ${factor}.` }] : [],
  };
}
