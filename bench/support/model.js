// The scripted model: a process that speaks OpenAI's chat completions on loopback, and notes what it is sent.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { serve } from './child.js';
import { answerFor, answerForWrites, jobIn, MODEL, readPage, TOOL } from './job.js';

const BYTES_A_TOKEN = 4;
const TREE_DEPTH = 4;
const books = new Map();

function textOf({ content }) {
  return typeof content === 'string' ? content : (content ?? []).map((part) => part.text).join('');
}

/** A result without its call, or a call without its result: real endpoints refuse both. */
function hasOrphan(messages) {
  let open = new Set();
  for (const message of messages) {
    if (message.role === 'tool' ? !open.delete(message.tool_call_id) : open.size > 0) return true;
    if (message.tool_calls) open = new Set(message.tool_calls.map(({ id }) => id));
  }
  return open.size > 0;
}

function read({ messages }, { book, turns, first }, seen) {
  const pages = messages.filter(({ role }) => role === 'tool').map(textOf);
  const last = Number(/^Page (\d+)/.exec(pages.at(-1) ?? 'Page 0')?.[1]);
  seen.turnAt[last] ??= Date.now();
  if (!(last < turns)) return { content: answerFor(pages.slice(first - turns - 1)) };
  const call = { name: TOOL.name, arguments: JSON.stringify({ book, page: last + 1 }) };
  return { content: null, tool_calls: [{ id: `call_${last + 1}`, type: 'function', function: call }] };
}

function write({ messages }, { book, turns }, seen) {
  const results = messages.filter(({ role }) => role === 'tool').map(textOf);
  const page = results.length;
  seen.turnAt[page] ??= Date.now();
  if (page >= turns) return { content: answerForWrites(results.filter((one) => !/error/i.test(one)).length) };
  const file = { path: `part0/module0/${book}.txt`, content: readPage({ book, page }) };
  const call = { name: 'write_file', arguments: JSON.stringify(file) };
  return { content: null, tool_calls: [{ id: `call_${page}`, type: 'function', function: call }] };
}

/** Every thought is new and promising, so the search runs at its full width and depth. */
function think({ messages }, { book }, seen) {
  const request = textOf(messages.at(-1));
  if (!request.includes('Propose')) return { content: JSON.stringify({ reason: 'It may do.', score: 7 }) };
  const final = (request.match(/Thought \d+/g)?.length ?? 0) + 1 >= TREE_DEPTH;
  return { content: JSON.stringify({ thought: `Thought ${seen.calls} on ${book}`, final }) };
}

async function complete(request, response) {
  const json = await text(request);
  const body = JSON.parse(json);
  const job = jobIn(json);
  if (!books.has(job.book)) books.set(job.book, { calls: 0, orphans: 0, mostTokens: 0, turnAt: [] });
  const seen = books.get(job.book);
  const tokens = Math.ceil(Buffer.byteLength(json) / BYTES_A_TOKEN);
  seen.calls++;
  seen.lastAt = Date.now();
  seen.orphans += Number(hasOrphan(body.messages));
  seen.mostTokens = Math.max(seen.mostTokens, tokens);

  const reply = body.response_format
    ? think(body, job, seen)
    : body.tools
      ? (body.tools.some((tool) => tool.function.name === 'write_file') ? write : read)(body, job, seen)
      : { content: 'The earlier pages have been read.' };
  if (job.delayMs > 0) await sleep(job.delayMs);

  const message = { role: 'assistant', ...reply };
  const choice = { index: 0, finish_reason: reply.tool_calls ? 'tool_calls' : 'stop' };
  const usage = { prompt_tokens: tokens, completion_tokens: 20, total_tokens: tokens + 20 };
  const head = { id: `chatcmpl-${job.book}-${seen.calls}`, created: 0, model: MODEL, usage };
  response.setHeader('content-type', body.stream ? 'text/event-stream' : 'application/json');
  if (!body.stream) {
    response.end(JSON.stringify({ ...head, object: 'chat.completion', choices: [{ ...choice, message }] }));
    return;
  }
  const delta = { ...message, tool_calls: reply.tool_calls?.map((call, index) => ({ ...call, index })) };
  const chunk = { ...head, object: 'chat.completion.chunk', choices: [{ ...choice, delta }] };
  response.end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
}

const server = createServer({ keepAliveTimeout: 3_600_000 }, (request, response) => {
  if (!request.url.endsWith('/chat/completions')) return void response.writeHead(404).end();
  complete(request, response).catch((error) => response.writeHead(400).end(error.message));
});

serve({
  async open() {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return `http://127.0.0.1:${server.address().port}/v1`;
  },
  seen: (book) => books.get(book) ?? { calls: 0, turnAt: [] },
});
