// Requests as text that reads well in a diff.

function messageText({ role, content, tool_calls: calls = [] }) {
  const lines = [content, ...calls.map(({ function: call }) => `-> ${call.name} ${call.arguments}`)];
  return `[${role}]\n${lines.filter(Boolean).join('\n')}\n`;
}

function settingsText({ model, tools, response_format: format, stop, temperature, ...rest }) {
  const settings = {
    model,
    tools: tools?.map((tool) => tool.function.name).join(' '),
    schema: format && JSON.stringify(format.json_schema.schema),
    stop: stop && JSON.stringify(stop),
    temperature,
    maxTokens: rest.max_completion_tokens ?? rest.max_tokens,
  };
  return Object.entries(settings).flatMap(([name, value]) =>
    value === undefined ? [] : `${name}: ${value}`,
  );
}

/** A prompt that starts as an earlier one did shows only what it adds. */
export function renderRequests(requests) {
  const prompts = requests.map(({ messages }) => messages.map(messageText));
  const rendered = prompts.map((prompt, index) => {
    const shared = prompts
      .slice(0, index)
      .map((earlier) => [...prompt, null].findIndex((text, at) => text !== earlier[at]));
    const most = Math.max(0, ...shared);
    const reference = most > 0 ? [`[the first ${most} of request ${shared.lastIndexOf(most) + 1}]\n`] : [];
    const head = [`======== request ${index + 1}`, ...settingsText(requests[index]), ''];
    return [...head, ...reference, ...prompt.slice(most)].join('\n');
  });
  return rendered.join('\n');
}

export function renderTools({ tools }) {
  return tools
    .map(({ function: tool }) => `${tool.name}\n${tool.description}\n${JSON.stringify(tool.parameters)}\n`)
    .join('\n');
}
