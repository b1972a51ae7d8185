// Tests an agent with no model and no key. Run it with node, or move the bodies to your own test runner.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { connect, loadAgent } from 'perdure';
import { assertSurvivesRollover, type ScriptedReply, startScriptedModel } from 'perdure/testing';
import { startWorker } from 'perdure/worker';

const task = 'What is 48213 * 977?';
const script: ScriptedReply[] = [
  { calls: [{ name: 'evaluate_expression', arguments: { expression: '48213 * 977' } }] },
  'It is 47104101.',
];

const perdure = await connect();

await test("the model is shown the tool's result", async () => {
  const model = await startScriptedModel(script);
  const agent = await loadAgent({
    name: 'under-test',
    model: { baseUrl: model.url, name: 'scripted' },
    memory: false,
  });
  const worker = await startWorker(perdure, { agents: [agent] });
  try {
    const run = await perdure.wait(await perdure.start({ agent, task }));
    assert.equal(run.answer, 'It is 47104101.');
    assert.match(model.requests[1].messages.at(-1)!.content, /47104101/);
  } finally {
    await worker.stop();
    // It rejects if a request was unexpected or a reply went unused.
    await model.close();
  }
});

await test('the run is the same when it continues as new after every call', async () => {
  const run = await assertSurvivesRollover(perdure, { agent: await loadAgent(), task, script });
  assert.equal(run.usage.toolCalls, 1);
});

await perdure.close();
