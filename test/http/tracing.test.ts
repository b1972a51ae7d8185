import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { loadAgent } from '../../src/config/load-agent.js';
import { startWorker } from '../../src/worker/index.js';
import { serverAttributes } from '../../src/worker/tracing.js';
import { env, perdure, scripted, unique } from '../support/harness.js';
import { obedient } from './support.js';

/** The fields of a protobuf message, by number. The exporter's packages can only write OTLP. */
function fieldsOf(bytes) {
  const fields = {};
  let at = 0;
  const varint = () => {
    const byte = bytes[at++];
    return byte < 128 ? byte : byte - 128 + 128 * varint();
  };
  while (at < bytes.length) {
    const tag = varint();
    const size = { 1: () => 8, 2: varint, 5: () => 4 }[tag & 7]?.();
    (fields[tag >> 3] ??= []).push(size === undefined ? varint() : bytes.subarray(at, (at += size)));
  }
  return fields;
}

function valueOf(bytes) {
  const { 1: text, 3: whole, 5: list } = fieldsOf(bytes);
  if (list) return fieldsOf(list[0])[1].map(valueOf);
  return text ? String(text) : whole?.[0];
}

function spansIn(request) {
  const inside = (messages, field) => messages.flatMap((message) => fieldsOf(message)[field] ?? []);
  return inside(inside(inside([request], 1), 2), 2).map((span) => {
    const { 1: trace, 2: id, 4: parent, 5: name, 9: pairs } = fieldsOf(span);
    const attributes = pairs.map(fieldsOf).map(({ 1: key, 2: [value] }) => {
      return [String(key), valueOf(value)];
    });
    const hex = (field) => field?.[0].toString('hex') || undefined;
    return {
      trace: hex(trace),
      id: hex(id),
      parent: hex(parent),
      name: String(name),
      ...Object.fromEntries(attributes),
    };
  });
}

const agentWith = async (variables) =>
  loadAgent(
    {
      name: unique('traced'),
      memory: false,
      approval: ['evaluate_expression'],
      model: { baseUrl: (await scripted(obedient)).url, name: 'scripted' },
    },
    { env: { ...env, ...variables } },
  );

test('a run is one trace, across workers, with the GenAI names and none of its text', async () => {
  const requests = [];
  const collector = createServer(async (request, response) => {
    requests.push({ path: request.url, body: await buffer(request) });
    response.end();
  });
  await once(collector.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void collector.close());
  const agent = await agentWith({
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.address().port}/`,
  });
  const work = async (id) => {
    const worker = await startWorker(perdure, { agents: [agent] });
    await perdure.wait(id).finally(() => worker.stop());
  };
  const id = await perdure.start({ agent, task: 'call evaluate_expression {"expression":"271828+1"}' });
  await work(id);
  await perdure.approve(id);
  await work(id);

  expect(new Set(requests.map(({ path }) => path))).toEqual(new Set(['/v1/traces']));
  const spans = requests.flatMap(({ body }) => spansIn(body));
  const root = spans.at(-1);
  const shared = { trace: root.trace, 'gen_ai.agent.name': agent.name, 'gen_ai.conversation.id': id };
  const chat = {
    ...shared,
    parent: root.id,
    name: 'chat scripted',
    'gen_ai.operation.name': 'chat',
    'gen_ai.provider.name': 'openai_compatible',
    'server.address': '127.0.0.1',
    'server.port': Number(new URL(agent.model.baseUrl).port),
    'gen_ai.response.model': 'scripted',
    'gen_ai.request.model': 'scripted',
    'gen_ai.usage.input_tokens': 100,
    'gen_ai.usage.output_tokens': 10,
  };
  expect(spans).toMatchObject([
    { ...chat, 'perdure.step': 1, 'gen_ai.response.finish_reasons': ['tool_calls'] },
    {
      ...shared,
      parent: root.id,
      name: 'execute_tool evaluate_expression',
      'gen_ai.tool.name': 'evaluate_expression',
    },
    { ...chat, 'perdure.step': 3, 'gen_ai.response.finish_reasons': ['stop'] },
    { ...shared, parent: undefined, name: `invoke_agent ${agent.name}`, 'perdure.stop_reason': 'answered' },
  ]);
  expect(requests.some(({ body }) => body.includes('271828+1'))).toBe(false);
});

test.for([
  ['eu.api.openai.com', 'openai'],
  ['shop.openai.azure.com', 'azure.ai.openai'],
  ['bedrock-mantle.us-east-1.api.aws', 'aws.bedrock'],
  ['us-central1-aiplatform.googleapis.com', 'gcp.vertex_ai'],
  ['generativelanguage.googleapis.com', 'gcp.gemini'],
  ['api.openai.com.example', 'openai_compatible'],
])('the provider at %s is %s', ([host, name]) => {
  expect(serverAttributes({ provider: 'openai', origin: `https://${host}` })).toEqual({
    'gen_ai.provider.name': name,
    'server.address': host,
    'server.port': 443,
  });
});

test('an endpoint that is no HTTP address is refused', async () => {
  const agent = await agentWith({ OTEL_EXPORTER_OTLP_ENDPOINT: 'collector:4317' });
  await expect(startWorker(perdure, { agents: [agent] })).rejects.toThrow('not an HTTP address');
});
