/** `digits` times ten to the `exponent`. Floats would lose the digits that a case is about. */
interface Decimal {
  digits: bigint;
  exponent: number;
}

const MAGNITUDE = /(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:e[+-]?\d{1,3}(?!\d))?|(?<!\.)\.\d+/.source;
const ONLY_A_NUMBER = new RegExp(`^[+-]?(?:${MAGNITUDE})\\.?$`, 'i');
/** A dash after a word or a number is no sign, and the digits in CO2 or m^2 are no number. */
const NUMBER = new RegExp(`(?:(?<![\\w)-])-|(?<![a-z\\d^]))(?:${MAGNITUDE})`, 'gi');

/** Numeric where the expected value is a number, else exact but for case and outer space. */
export function matches(answer: string, expected: string): boolean {
  const wanted = finalValue(expected);
  if (!ONLY_A_NUMBER.test(plain(wanted))) return fold(answer) === fold(wanted);
  const last = plain(answer).match(NUMBER)?.at(-1);
  return last !== undefined && agree(decimalOf(last), decimalOf(plain(wanted)));
}

/** A worked solution that ends in `#### N`, as GSM8K's do, stands for N. */
export function finalValue(expected: string): string {
  const marked = /####([^#\n]*)$/.exec(expected.trim())?.[1]?.trim();
  return marked && ONLY_A_NUMBER.test(plain(marked)) ? marked : expected;
}

/** Without currency signs, LaTeX's thousands commas and typographic minus signs. */
function plain(text: string): string {
  return text
    .trim()
    .replace(/\\?[$€£¥]/g, '')
    .replaceAll('{,}', ',')
    .replace(/[−–]/g, '-');
}

function fold(text: string): string {
  // By way of capitals, so that ß equals ss.
  return text.trim().normalize().toUpperCase().toLowerCase();
}

function decimalOf(written: string): Decimal {
  const [mantissa = '', power = '0'] = written.replace(/[,+]|\.$/g, '').split(/e/i);
  const [whole = '', fraction = ''] = mantissa.split('.');
  return { digits: BigInt(whole + fraction), exponent: Number(power) - fraction.length };
}

/** An integer must be met exactly; anything else, to half a unit in its last written place. */
function agree(given: Decimal, wanted: Decimal): boolean {
  const finest = Math.min(given.exponent, wanted.exponent);
  const scaled = ({ digits, exponent }: Decimal): bigint => digits * 10n ** BigInt(exponent - finest);
  const gap = scaled(given) - scaled(wanted);
  const unit = wanted.exponent < 0 ? scaled({ ...wanted, digits: 1n }) : 0n;
  return 2n * (gap < 0n ? -gap : gap) <= unit;
}
