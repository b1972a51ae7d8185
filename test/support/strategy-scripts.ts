// A model that takes any strategy through "What is A * B?" with the math toolbox, and answers the product.
// It is a function of the request alone, and goes by a request's shape rather than its wording.
import { digest } from '../../src/core/text.js';

export const PRODUCT_TASK = 'What is 48213 * 977?';
export const PRODUCT = '47104101';

export const fieldsOf = (request) =>
  Object.keys(request.response_format?.json_schema?.schema.properties ?? {}).join();
export const textOf = (request) => request.messages.map(({ content }) => content).join('\n');

/**
 * With a strategy named, the script takes that strategy's long way: a failed step and a replan, a second
 * episode, a refuted claim, a revised draft.
 */
export function productScript(strategy?) {
  return (request) => {
    const text = textOf(request);
    const last = request.messages.at(-1);
    // ReAct's system prompt has worked examples with products of their own.
    const [expression, a, b] = /(\d+) \* (\d+)/.exec(text.replace(/Question: Ann [^]*?Final Answer/, ''));
    const product = String(a * b);
    const fields = fieldsOf(request);
    const wrong = 'About a million';

    if (fields === 'steps') {
      const first = strategy === 'plan-execute' && !text.includes('Guess it');
      return { json: { steps: first ? ['Multiply', 'Guess it'] : ['Multiply again'] } };
    }
    if (fields === 'status')
      return { json: { status: last.content.includes('Guess it') ? 'failed' : 'done' } };
    if (fields === 'reason,solved') return { json: { reason: 'Compared', solved: !text.includes(wrong) } };
    if (fields === 'next,text') {
      return {
        json: text.includes(product)
          ? { next: 'answer', text: product }
          : { next: 'follow_up', text: 'What is the product?' },
      };
    }
    if (fields === 'claims')
      return { json: { claims: [text.includes(wrong) ? wrong : `It is ${product}`, 'It is whole'] } };
    if (fields === 'reason,verdict')
      return { json: { reason: 'Compared', verdict: text.includes(wrong) ? 'refuted' : 'supported' } };
    if (fields === 'thought,final') {
      const final = text.includes('Idea ');
      return { json: { thought: final ? product : `Idea ${digest(last.content)}`, final } };
    }
    if (fields === 'reason,score')
      return { json: { reason: 'Weighed', score: text.includes(product) ? 10 : 6 } };
    if (fields === 'failures') {
      return {
        json: {
          failures: text.includes(wrong) ? [{ rule: 'task', subject: 'number', detail: 'Be exact' }] : [],
        },
      };
    }

    if (request.stop) {
      const observed = /"result":(\d+)/.exec(last.content)?.[1];
      return observed
        ? `Thought: done\nFinal Answer: ${observed}`
        : `Thought: multiply\nAction: evaluate_expression\nAction Input: {"expression":"${expression}"}`;
    }
    if (!request.tools) {
      if (strategy === 'reflexion') return 'Be exact';
      if (strategy === 'chain-of-thought') return `Multiplying.\nFinal Answer: ${product}`;
      return strategy === 'critic' && !text.includes(wrong) ? wrong : product;
    }
    if (last.role !== 'tool') return { calls: [{ name: 'evaluate_expression', arguments: { expression } }] };
    const guesses = (strategy === 'reflexion' || strategy === 'revise') && !text.includes('Be exact');
    return guesses ? wrong : String(JSON.parse(last.content).result);
  };
}
