import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Draft } from '../../activities/model/reply/draft.js';
import { EventReader } from '../../activities/model/transport/events.js';
import { readReply } from '../../activities/model/reply/reply.js';
import { isRecord } from '../../src/core/json.js';
import { asSent } from '../../src/core/wire.js';
import { call, QUESTION, TOOLS } from './harness.js';

const RUNS = { seed: 6, numRuns: 300 };

test('any text gives an answer, runnable calls or a problem', async () => {
  const piece = fc.constantFrom(
    ...'<tool_call> </tool_call> <think> </think> <function=tide> </function> <parameter=port> </parameter>'.split(
      ' ',
    ),
    ...'{"name":"tide","arguments": {"name":"clock"} {"port":"Oban"} { } [ ] " \\ ``` , Oban \ud83c'.split(
      ' ',
    ),
    '\n',
  );
  const texts = fc.array(piece, { maxLength: 8 }).map((all) => all.join(''));
  const property = fc.asyncProperty(texts, async (text) => {
    const { message, problem } = await readReply(Object.assign(new Draft(), { text }), {
      messages: [QUESTION],
      tools: TOOLS,
    });
    const calls = message.tool_calls ?? [];
    expect(problem ? calls.length === 0 : calls.length > 0 || message.content !== '').toBe(true);
    expect(calls.every((made) => isRecord(JSON.parse(made.function.arguments)))).toBe(true);
    expect(message.content.isWellFormed()).toBe(true);
  });
  await fc.assert(property, RUNS);
});

test('a stream reads the same wherever the network splits it', () => {
  const bytes = Buffer.from(
    '\ufeff: hello\r\n\r\ndata: {"a":"潮"}\r\n\r\nevent: x\ndata:{"b":\ndata: 2}\n\ndata: [DONE]',
  );
  const property = fc.property(fc.uniqueArray(fc.nat(bytes.length)), (cuts) => {
    const events = [];
    const reader = new EventReader((event) => events.push(event));
    const edges = [0, ...cuts.toSorted((a, b) => a - b)];
    edges.forEach((from, i) => reader.push(bytes.subarray(from, edges[i + 1])));
    reader.end();
    expect([events, reader.done]).toEqual([[{ a: '潮' }, { b: 2 }], true]);
  });
  fc.assert(property, RUNS);
});

test.each(['openai', 'anthropic'])('on %s each prompt starts with the last, byte for byte', (protocol) => {
  const turn = fc.tuple(fc.string(), fc.string(), fc.boolean()).map(([content, result, calls]) =>
    calls
      ? [
          {
            role: 'assistant',
            content,
            tool_calls: [call('a', 'clock', '{}')],
            echo: { reasoning_content: 'Hm.' },
          },
          { role: 'tool', tool_call_id: 'a', content: result },
        ]
      : [
          { role: 'assistant', content: `${content}.` },
          { role: 'user', content: result, pinned: true },
        ],
  );
  const flags = fc.subarray(['null_content', 'fill_content', 'fill_reasoning', 'no_reasoning', 'short_ids']);
  const property = fc.property(fc.array(turn), turn, flags, (turns, next, flags) => {
    const messages = [{ role: 'system', content: 'Be brief.' }, QUESTION, ...turns.flat()];
    const [before, now] = [messages, [...messages, ...next]].map((all) => asSent(all, { protocol, flags }));
    expect(now.system).toEqual(before.system);
    expect(JSON.stringify(now.messages).startsWith(JSON.stringify(before.messages).slice(0, -1))).toBe(true);
    expect(JSON.stringify(now)).not.toMatch(/"(pinned|echo)":/);
  });
  fc.assert(property, RUNS);
});
