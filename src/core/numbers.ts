/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?/gi;
/** Every number that is not exact has many digits or a long exponent. */
const SUSPECT = /[\d.]{16}|\de[+-]?\d{3}/i;

/**
 * Whether a written number is still that number once parsed and written again. Rounding a fraction
 * is expected. Rounding a long id names another record, and `1e999` becomes `null`.
 */
export function isExact(written: string): boolean {
  const value = Number(written);
  if (value !== 0 && Math.abs(value) <= Number.MAX_SAFE_INTEGER) return true;
  return Number.isFinite(value) && significantDigits(written) === significantDigits(String(value));
}

/** JSON text in which `replace` has rewritten each number that is not exact. */
export function replaceInexact(json: string, replace: (written: string) => string): string {
  if (!SUSPECT.test(json)) return json;
  return json.replace(STRING_OR_NUMBER, (token) =>
    token.startsWith('"') || isExact(token) ? token : replace(token),
  );
}

/** JSON text in which each number that parsing would change is a string. */
export function quoteInexact(json: string): string {
  return replaceInexact(json, (written) => `"${written}"`);
}

export function hasInexact(json: string): boolean {
  return replaceInexact(json, () => '') !== json;
}

function significantDigits(written: string): string {
  const digits = written.replace(/e.*|\D/gi, '');
  return /[1-9](?:\d*[1-9])?/.exec(digits)?.[0] ?? '';
}
