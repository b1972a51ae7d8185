import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

export async function scratch() {
  const folder = await mkdtemp(join(tmpdir(), 'perdure-local-'));
  onTestFinished(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

export function checksum(bytes) {
  return { size: bytes.length, sha256: createHash('sha256').update(bytes).digest('hex') };
}

/** A loopback model hub that refuses every file but these. Its fields switch on faults. */
export async function startHub(files) {
  const hub = { url: '', requests: [], ranges: true, cutAfter: undefined, corrupt: false };
  const server = createServer((request, response) => {
    hub.requests.push({ method: request.method, path: request.url, ...request.headers });
    const file = files[request.url];
    if (!file) return void response.writeHead(403).end();
    const from = hub.ranges ? Number(/\d+/.exec(request.headers.range ?? '')?.[0] ?? 0) : 0;
    if (from >= file.length) return void response.writeHead(416).end();
    const body = (hub.corrupt ? Buffer.alloc(file.length) : file).subarray(from);
    response.writeHead(from > 0 ? 206 : 200, {
      'content-length': body.length,
      etag: `"${checksum(file).sha256}"`,
    });
    if (hub.cutAfter === undefined) response.end(body);
    else response.write(body.subarray(0, hub.cutAfter), () => response.destroy());
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  hub.url = `http://127.0.0.1:${server.address().port}`;
  return hub;
}

const json = (value) => Buffer.from(JSON.stringify(value));

/** A bf16 file in which each weight is its row less its column. */
export function safetensors(shapes) {
  const header = { __metadata__: { format: 'pt' } };
  const halves = [];
  for (const [name, shape] of Object.entries(shapes)) {
    const [columns, rows = 1] = shape.toReversed();
    const values = Float32Array.from(
      { length: rows * columns },
      (_, i) => Math.floor(i / columns) - (i % columns),
    );
    header[name] = {
      dtype: 'BF16',
      shape,
      data_offsets: [halves.length * 2, (halves.length + values.length) * 2],
    };
    halves.push(...Array.from(new Uint32Array(values.buffer), (bits) => bits >>> 16));
  }
  return Buffer.concat([
    Buffer.from(BigUint64Array.of(BigInt(json(header).length)).buffer),
    json(header),
    Buffer.from(Uint16Array.from(halves).buffer),
  ]);
}

/** A one-layer checkpoint with 8 heads of 4 rows. */
export function tinyCheckpoint({ config, tokenizer } = {}) {
  return {
    'config.json': json({
      model_type: 'smollm3',
      hidden_size: 32,
      intermediate_size: 64,
      max_position_embeddings: 128,
      num_attention_heads: 8,
      num_key_value_heads: 8,
      num_hidden_layers: 1,
      rms_norm_eps: 1e-5,
      rope_theta: 130_000,
      bos_token_id: 0,
      eos_token_id: 0,
      ...config,
    }),
    'tokenizer.json': json({
      added_tokens: [{ id: 0, content: '<|im_end|>', special: true }],
      model: { vocab: { '<|im_end|>': 0, a: 1, b: 2, ab: 3, 7: 4 }, merges: ['a b'] },
      ...tokenizer,
    }),
    'model.safetensors': safetensors({
      'model.embed_tokens.weight': [5, 32],
      'model.layers.0.self_attn.q_proj.weight': [32, 32],
      'model.layers.0.self_attn.k_proj.weight': [32, 32],
      'model.layers.0.mlp.down_proj.weight': [32, 64],
      'model.norm.weight': [32],
    }),
  };
}
