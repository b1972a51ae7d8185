// A scripted model that calls the tool its task names, `TOOL JSON`, and then repeats the result. Prints its URL.
import { startScriptedModel } from 'perdure/testing';

const model = await startScriptedModel(({ messages }) => {
  const { role, content } = messages.at(-1);
  if (role === 'tool') return content;
  const [, name, args] = /^(\w+) (\{.*)/.exec(content) ?? [];
  return name ? { calls: [{ name, arguments: JSON.parse(args) }] } : `You said: ${content}`;
});
console.log(model.url);
