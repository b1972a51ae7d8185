// The models that @pydantic/genai-prices 0.1.13 lacks, as of January 2027. Delete a row once the library has it.
import type { Price } from '../../src/core/model-config.js';

/** Above 272,000 tokens, OpenAI charges a whole request twice for input and 1.5 times for output. */
function gpt(input: number, cachedInput: number, cacheWrite: number, output: number): Price {
  const long = {
    input: input * 2,
    cachedInput: cachedInput * 2,
    cacheWrite: cacheWrite * 2,
    output: output * 1.5,
  };
  return { input, cachedInput, cacheWrite, output, tiers: [{ above: 272_000, ...long }] };
}

/** Dollars for a million tokens, by the price library's name for the vendor. */
const PRICES = new Map<string, Price>([
  ['openai gpt-6.3-astra', gpt(8, 0.4, 10, 40)],
  ['openai gpt-6.2-astra', gpt(8, 0.4, 10, 40)],
  ['openai gpt-6.2-sol', gpt(2, 0.1, 2.5, 10)],
  ['openai gpt-6.1-terra', gpt(1, 0.05, 1.25, 5)],
  ['anthropic claude-fable-5-2', { input: 8, cachedInput: 0.2, cacheWrite: 10, output: 40 }],
  ['anthropic claude-opus-5-6', { input: 4, cachedInput: 0.2, cacheWrite: 5, output: 20 }],
  ['anthropic claude-sonnet-5-6', { input: 2, cachedInput: 0.1, cacheWrite: 2.5, output: 10 }],
]);

const WINDOWS: [family: RegExp, tokens: number][] = [
  [/\bgpt-(5\.6|[6-9])\b/i, 1_050_000],
  [/\bclaude-[a-z]+-[5-9]\b/i, 1_000_000],
  [/\bgemini-(2\.5|[3-9])\b(?!.*(tts|live|image))/i, 1_000_000],
];

/** A dated snapshot costs what its model does. */
export function newerPrice(vendor: string, name: string): Price | undefined {
  return PRICES.get(`${vendor} ${name.replace(/-\d{4}-?\d\d-?\d\d$/, '')}`);
}

/** The window that all of a model's family have, also under a cloud's name such as `anthropic.claude-opus-5-6`. */
export function familyWindow(name: string): number | undefined {
  return WINDOWS.find(([family]) => family.test(name))?.[1];
}
