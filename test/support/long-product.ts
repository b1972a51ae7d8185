// The product task of strategy-scripts.ts, made so long that every tool conversation is compacted.
import { join } from 'node:path';
import { folder } from './harness.js';
import { PRODUCT, productScript, textOf } from './strategy-scripts.js';

const SUMMARY = 'The pages so far held nothing';
const PAGE_TOOL = `export default [{
  name: 'page',
  description: 'Reads a page',
  input: { type: 'object', properties: { n: { type: 'integer' } } },
  effect: 'read',
  run: ({ n }) => ({ result: ${PRODUCT}, n, padding: 'tide '.repeat(1200) }),
}];`;

/** The keys of an agent file that the script needs. */
export const longProductAgent = (model) => ({
  model: { ...model, contextTokens: 10_000 },
  tools: { math: true, modules: [join(folder({ 'page.mjs': PAGE_TOOL }), 'page.mjs')] },
});

/** Reads pages until the conversation holds a summary, and then goes on as `productScript`. */
export function longProductScript(strategy?) {
  const product = productScript(strategy);
  return (request) => {
    const { messages, tools, response_format } = request;
    const text = textOf(request);
    const reacts = messages[0].content.includes('Action Input');
    if (text.includes('Write only the summary')) return SUMMARY;
    if (response_format || text.includes(SUMMARY) || !(tools || reacts))
      return product({ ...request, stop: reacts });
    const page = { n: messages.length };
    return reacts
      ? `Action: page\nAction Input: ${JSON.stringify(page)}`
      : { calls: [{ name: 'page', arguments: page }] };
  };
}
