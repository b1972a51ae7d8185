/** The kinds of value that several parts of the agent file take. */
import { z } from 'zod';

export const text = z.string().min(1);
export const texts = z.array(text);
export const strings = z.record(z.string(), z.string());
export const url = z.url({ protocol: /^https?$/, error: 'expected an http:// or https:// address' });
// A key pasted here would otherwise be shown as the name of a variable that is not set.
export const variable = z
  .string()
  .regex(/^[A-Za-z_]\w*$/, 'give the name of the variable that holds the key, not the key');
