import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { mathTools } from '../../activities/tools/math/index.js';
import { runTool, specOf } from '../../activities/tools/run-tool.js';

function call(name, args) {
  const tool = mathTools.find((candidate) => candidate.name === name);
  return runTool(tool, args, { signal: new AbortController().signal, idempotencyKey: 'k' });
}
const evaluate = (expression) => call('evaluate_expression', { expression });
const solve = (equation) => call('solve_equation', { equation });
const refusal = (text) => ({ status: 'error', content: expect.stringContaining(text) });

test('the tools only read, and their specs stay short', () => {
  expect(mathTools.map(({ effect }) => effect)).toEqual(['read', 'read', 'read', 'read']);
  expect(JSON.stringify(mathTools.map(specOf)).length).toBeLessThan(900);
});

describe('evaluate_expression', () => {
  test.each(
    Object.entries({
      '17*23+sqrt(144)': 403,
      '-2**2': -4,
      '2**3**2': 512,
      '2^10': 1024,
      '2^-1': 0.5,
      '-7//2': -4,
      '-7%3': 2,
      '7 % -3': -2,
      '2*7%4*2': 4,
      'round(3.14159,2)': 3.14,
      'round(2.675, 2)': 2.68,
      'round(-2.5)': -3,
      'log(8,2)': 3,
      'floor(log(1000, 10))': 3,
      'degrees(atan2(1,1))': 45,
      'math.sqrt(2)*math.sqrt(2)': 2,
      'sin(pi) + sqrt(2)^2 - 2': 0,
      'lcm(4,6,10)': 60,
      'gcd(12, -18)': 6,
      '0.1+0.2': 0.3,
      '1/3': 1 / 3,
      '2**53+1': '9007199254740993',
      'factorial(25)': '15511210043330985984000000',
      'factorial(1000) / factorial(999)': 1000,
      'sqrt(123456789123456789^2)': '123456789123456789',
      'log2(2**2000)': 2000,
      '(-1)**(10**100 + 1)': -1,
      '(-8)^(1/3)': -2,
      'round((1+1e-12)**1e12, 9)': 2.718281828,
      '$1,234.50 × 2 =': 2469,
      '12 ÷ 4 − 1': 2,
      '3 x 4': 12,
      '2(3+4)²': 98,
      '√16 + 1½ + 3!': 11.5,
      'sin(30°)': 0.5,
      '15% of 200': 30,
      '200 + 10%': 220,
      'max(100,200)': 200,
      'max($1,200, $950)': 1200,
      'sqrt(1,764)': 42,
      'sum([1, 2, 3])': 6,
    }),
  )('%s is %s', async (expression, result) => {
    expect((await evaluate(expression)).value).toEqual({ result });
  });

  test.each([
    ['1/0', 'Division by zero'],
    ['pi % 0', 'Division by zero'],
    ['factorial(5.9)', 'whole number'],
    ['factorial(1e9)', 'Too large'],
    ['9**9**9', 'Too large'],
    ['1e999999999', 'Too large'],
    ['exp(1000)', 'Too large'],
    ['sqrt(-1)', 'no real value'],
    ['log(0)', 'no real value'],
    ['tan(pi/2)', 'no real value'],
    ['len("abc")', 'Unknown function len'],
    ['import("fs")', 'Unknown function import'],
    ['constructor', 'Unknown name'],
    ['a; b', 'Cannot use ;'],
    ['max(1,200, 950)', 'thousands commas'],
    ['round(1, 2, 3)', '1 or 2 numbers'],
    ['2x = 4', 'solve_equation'],
    ['1 000', 'need an operator'],
    ['(2+', 'Cannot read'],
    ['', 'Cannot read'],
    ['1+'.repeat(501), '1000 characters'],
  ])('refusal %#', async (expression, reason) => {
    expect(await evaluate(expression)).toEqual(refusal(reason));
  });

  test('// and % rebuild any integer exactly', async () => {
    const big = fc.bigInt({ min: -(10n ** 40n), max: 10n ** 40n });
    const rebuilds = fc.asyncProperty(big, big.filter(Boolean), async (a, b) => {
      const { value } = await evaluate(`${a} // ${b} * ${b} + (${a}) % (${b})`);
      expect(BigInt(value.result)).toBe(a);
    });
    await fc.assert(rebuilds, { seed: 1 });
  });
});

describe('unit_convert', () => {
  const convert = (value, from_unit, to_unit) => call('unit_convert', { value, from_unit, to_unit });

  test.each([
    [26.2, 'mi', 'km', 42.1648128, 'length'],
    [1, 'ly', 'km', 9460730472580.8, 'length'],
    [3, 'meters', 'feet', 9.84251968503937, 'length'],
    ['1,000', 'Metres', 'KM', 1, 'length'],
    [2, 'inches', 'cm', 5.08, 'length'],
    [1, 'stone', 'lb', 14, 'mass'],
    [1, 'cup', 'tbsp', 16, 'volume'],
    [1, 'gal', 'floz', 128, 'volume'],
    [8, 'oz', 'cups', 1, 'volume'],
    [1, 'cu ft', 'litres', 28.316846592, 'volume'],
    [1, 'year', 'days', 365.25, 'time'],
    [1, 'ms', 'µs', 1000, 'time'],
    [1, 'knot', 'km/h', 1.852, 'speed'],
    [60, 'miles per hour', 'km/hr', 96.56064, 'speed'],
    [1, 'acre', 'sqft', 43560, 'area'],
    [1, 'km²', 'hectares', 100, 'area'],
    [1, 'GiB', 'MB', 1073.741824, 'data'],
    [100, 'Mb', 'MB', 12.5, 'data'],
    [1, 'gb', 'mb', 1000, 'data'],
    [98.6, 'f', 'c', 37, 'temperature'],
    [0, 'k', '°F', -459.67, 'temperature'],
    [-40, 'degrees Celsius', 'Fahrenheit', -40, 'temperature'],
  ])('%s %s in %s is %s', async (value, from, to, result, category) => {
    expect((await convert(value, from, to)).value).toEqual({ result, category });
  });

  test.each([
    [1, 'km', 'kg', 'length (km) to mass (kg)'],
    [-300, 'c', 'k', 'absolute zero'],
    [1, 'furlong', 'm', 'Unknown unit furlong. Use m km'],
    [1, 'Mm', 'm', 'Unknown unit Mm'],
    [1, 'tons', 'kg', 'which ton'],
    ['', 'm', 'km', 'expected number'],
    ['1,5', 'm', 'km', 'expected number'],
  ])('refuses %s %s in %s', async (value, from, to, reason) => {
    expect(await convert(value, from, to)).toEqual(refusal(reason));
  });
});

describe('statistics_summary', () => {
  test.each([
    [[2, 4, 4, 4, 5, 5, 7, 9], { count: 8, mean: 5, median: 4.5, stdev: 2.138089935299395, total: 40 }],
    [[1e9 + 4, 1e9 + 7, 1e9 + 13, 1e9 + 16], { mean: 1e9 + 10, stdev: 5.477225575051661 }],
    [[10, 9, 2], { median: 9, stdev: 4.358898943540674, minimum: 2, maximum: 10 }],
    [[42], { count: 1, mean: 42, median: 42, stdev: null }],
    [[0.1, '0.2'], { mean: 0.15, median: 0.15, total: 0.3 }],
    [[1e100, 1, -1e100], { total: 1 }],
    ['[1,200, $3]', { count: 2, total: 1203 }],
  ])('%j', async (numbers, summary) => {
    expect((await call('statistics_summary', { numbers })).value).toMatchObject(summary);
  });

  test.each([0, 10_001])('refuses %i numbers', async (count) => {
    expect(await call('statistics_summary', { numbers: Array(count).fill(1) })).toEqual(
      refusal('1 to 10000'),
    );
  });
});

describe('solve_equation', () => {
  test.each(
    Object.entries({
      '2*x+6': [-3],
      '2x + 1 = 7': [3],
      '3(y-2) = y+4': [5],
      'x(x+1) = 6': [-3, 2],
      'x**2-2': [-Math.SQRT2, Math.SQRT2],
      'x**3-3*x+1': [-1.8793852415718169, 0.3472963553338607, 1.532088886237956],
      '(x-0.5)**2': [0.5],
      '(x-0.2)*(x-0.7)': [0.2, 0.7],
      '(x-1)(x-1.0000001)': [1, 1.0000001],
      'x^2 - 2*sqrt(2)*x + 2': [Math.SQRT2],
      'x-5000': [5000],
      'x**2+1': [],
      'x^2 + 1e-20': [],
      '1/(x-0.5)': [],
      '(x^2-1)/(x-1) = 2': [],
      'cos(x)-x': [0.7390851332151607],
      '2^x = 1024': [10],
      'exp(x) = x+1': [0],
      'sqrt(x-2.345)': [2.345],
      'abs(x-pi)': [Math.PI],
      'exp(x)': [],
      'sqrt(x^2+1) = x': [],
      '1/log(x)': [],
      '1/atan(x-0.123)': [],
      'floor(x) = 2.5': [],
    }),
  )('%s gives %j', async (equation, solutions) => {
    expect((await solve(equation)).value.solutions).toEqual(solutions);
  });

  test('says when it lists only some solutions, and lists no pole', async () => {
    const { solutions, method } = (await solve('tan(x) = 1')).value;
    expect(method).toContain('only the 10 nearest');
    expect(solutions.map(Math.tan)).toEqual(Array(10).fill(expect.closeTo(1, 10)));
  });

  test.each([
    ['x + y = 2', 'one unknown'],
    ['2 + 2 = 4', 'No unknown'],
    ['x = 1 = 2', 'one equation'],
    ['2(x+1) = 2x+2', 'equal wherever'],
    ['sin(x)^2 + cos(x)^2 = 1', 'equal wherever'],
    ['abs(x) = x', 'from about 0 to infinity'],
  ])('refuses %s', async (equation, reason) => {
    expect(await solve(equation)).toEqual(refusal(reason));
  });

  test('finds each root of a product once, however often it repeats', async () => {
    const root = fc.integer({ min: -300, max: 300 }).map((n) => n / 10);
    const factors = fc.array(fc.tuple(root, fc.integer({ min: 1, max: 3 })), { minLength: 1, maxLength: 4 });
    const finds = fc.asyncProperty(factors, async (pairs) => {
      const { value } = await solve(pairs.map(([x, times]) => `(x - ${x})^${times}`).join('*'));
      expect(value.solutions).toEqual([...new Set(pairs.map(([x]) => x))].sort((a, b) => a - b));
    });
    await fc.assert(finds, { seed: 2, numRuns: 60 });
  });
});
