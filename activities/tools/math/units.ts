import { oneLine } from '../../../src/core/text.js';
import { finite } from './evaluate.js';
import { add, divide, fromDecimal, multiply, subtract, toNumber, type Ratio } from './ratio.js';
import { TEMPERATURE_OFFSETS, UNIT_TABLE } from './unit-table.js';

interface Unit {
  symbol: string;
  category: string;
  size: Ratio;
}

/** Symbols whose lower case is another unit: megametres are not millimetres. */
const MEGA = /^M[mslL]$/;
const BY_SPELLING = new Map<string, Unit>();
for (const [category, units] of Object.entries(UNIT_TABLE)) {
  for (const [size, names] of units) {
    const spellings = names.split(' ');
    const factors = size.split('/').map((part) => fromDecimal(part));
    const unit = { symbol: spellings[0] ?? '', category, size: factors.reduce(divide) };
    for (const spelling of spellings) BY_SPELLING.set(spelling, unit);
  }
}
// The first of two spellings wins in lower case, so `mb` is bytes, as people mean it.
for (const [spelling, unit] of Array.from(BY_SPELLING)) {
  if (!BY_SPELLING.has(spelling.toLowerCase())) BY_SPELLING.set(spelling.toLowerCase(), unit);
}

export function convert(
  value: number,
  fromName: string,
  toName: string,
): { result: number; category: string } {
  let [from, to] = [unitNamed(fromName), unitNamed(toName)];
  // Beside a volume, an ounce is a fluid ounce.
  if (from?.symbol === 'oz' && to?.category === 'volume') from = unitNamed('floz');
  if (to?.symbol === 'oz' && from?.category === 'volume') to = unitNamed('floz');
  if (!from) throw unknownUnit(fromName, to);
  if (!to) throw unknownUnit(toName, from);
  const { category } = from;
  if (to.category !== category) {
    throw new Error(`Cannot convert ${category} (${from.symbol}) to ${to.category} (${to.symbol}).`);
  }
  const base = multiply(add(fromDecimal(value), offsetOf(from)), from.size);
  if (category === 'temperature' && base.n < 0n) throw new Error('That is below absolute zero.');
  return { result: finite(toNumber(subtract(divide(base, to.size), offsetOf(to)))), category };
}

function offsetOf({ symbol }: Unit): Ratio {
  return fromDecimal(TEMPERATURE_OFFSETS[symbol] ?? 0);
}

function unknownUnit(name: string, other: Unit | undefined): Error {
  if (/^tons?$/i.test(name.trim())) return new Error('Say which ton: tonne, short ton or long ton.');
  const symbols = other && UNIT_TABLE[other.category]?.map(([, names]) => names.split(' ')[0]);
  const remedy = symbols ? symbols.join(' ') : `a unit of ${Object.keys(UNIT_TABLE).join(', ')}`;
  return new Error(`Unknown unit ${oneLine(name, 30)}. Use ${remedy}.`);
}

function unitNamed(written: string): Unit | undefined {
  if (written.length > 60) return undefined;
  const name = written
    .normalize('NFKC')
    .replace(/[\s_-]+/g, ' ')
    .trim()
    .replace(/ (per|an?) /i, '/')
    .replace(/^(us (?=gal|quart|pint|cup|fl)|deg(rees?)?|°)|[ .^]|\*\*/gi, '')
    .replace(/(met|lit)re/gi, '$1er')
    .replace(/gramme/i, 'gram');
  return simple(name) ?? powerOfLength(name) ?? speed(name);
}

function simple(name: string): Unit | undefined {
  if (MEGA.test(name)) return undefined;
  // Two letters are no plural: `ms` is not metres.
  const singulars = name.length > 2 ? [name.replace(/s$/i, ''), name.replace(/(?<=ch)es$/i, '')] : [];
  const spellings = [name, ...singulars].flatMap((spelling) => [spelling, spelling.toLowerCase()]);
  return spellings.map((spelling) => BY_SPELLING.get(spelling)).find(Boolean);
}

function powerOfLength(name: string): Unit | undefined {
  const squared = /^(?:square|sq)(.+)$|^(.+?)(?:2|squared)$/i.exec(name);
  const [, prefixed, suffixed] = squared ?? /^(?:cubic|cu)(.+)$|^(.+?)(?:3|cubed)$/i.exec(name) ?? [];
  const side = simple(prefixed ?? suffixed ?? '');
  if (side?.category !== 'length') return undefined;
  const area = multiply(side.size, side.size);
  return squared
    ? { symbol: `${side.symbol}2`, category: 'area', size: area }
    : { symbol: `${side.symbol}3`, category: 'volume', size: multiply(area, side.size) };
}

function speed(name: string): Unit | undefined {
  const [length, time, ...rest] = name.split('/').map(simple);
  if (length?.category !== 'length' || time?.category !== 'time' || rest.length > 0) return undefined;
  return {
    symbol: `${length.symbol}/${time.symbol}`,
    category: 'speed',
    size: divide(length.size, time.size),
  };
}
