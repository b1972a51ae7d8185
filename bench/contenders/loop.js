import OpenAI from 'openai';
import { INSTRUCTIONS, MODEL, readPage, TOOL } from '../support/job.js';

/** The textbook tool loop. `step` wraps each model call and each tool call. */
export function toolLoop(baseURL, step) {
  const openai = new OpenAI({ baseURL, apiKey: 'unused' });
  const tools = [{ type: 'function', function: TOOL }];
  return async (task) => {
    const messages = [
      { role: 'system', content: INSTRUCTIONS },
      { role: 'user', content: task },
    ];
    const think = async () =>
      (await openai.chat.completions.create({ model: MODEL, messages, tools })).choices[0].message;
    for (;;) {
      const message = await step('think', think);
      if (!message.tool_calls) return message.content;
      messages.push(message);
      for (const { id, function: call } of message.tool_calls) {
        const content = await step(call.name, async () => readPage(JSON.parse(call.arguments)));
        messages.push({ role: 'tool', tool_call_id: id, content });
      }
    }
  };
}
