import { mkdir, readFile, readdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { UsageError } from '../../src/core/errors.js';
import { obtainModel } from '../../src/local/model/model-choice.js';
import { localModelStatus, stopLocalModel } from '../../src/local/model/model-server.js';
import { hubCheckpoint, hubGguf } from '../../src/local/model/model-sources.js';
import { checksum, scratch, startHub, tinyCheckpoint } from './support.js';

const big = Buffer.from('GGUF big');
const checkpoint = Object.entries(tinyCheckpoint());
const BIG = { '/org/big/resolve/main/big.gguf': big };
const SMALL = Object.fromEntries(
  checkpoint.map(([name, bytes]) => [`/org/small/resolve/abc/${name}`, bytes]),
);
const old = Buffer.from('GGUF old');
const OLD = { '/org/old/resolve/main/old.gguf': old };
const defaults = [
  hubGguf({ repository: 'org/big', revision: 'main' }, 'big.gguf', checksum(big)),
  hubCheckpoint({
    name: 'small',
    repository: 'org/small',
    revision: 'abc',
    template: '',
    files: Object.fromEntries(checkpoint.map(([name, bytes]) => [name, checksum(bytes)])),
  }),
  hubGguf({ repository: 'org/old', revision: 'main' }, 'old.gguf', checksum(old)),
];

async function setUp(files, more = {}) {
  const hub = await startHub(files);
  const folder = await scratch();
  const env = { XDG_CACHE_HOME: folder, PERDURE_HOME: join(folder, 'home'), HF_ENDPOINT: hub.url, ...more };
  const notices = [];
  const onProgress = ({ label, total }) => total ?? notices.push(label);
  return { hub, folder, env, notices, obtain: (name) => obtainModel({ env, name, onProgress }, defaults) };
}

test('the preferred model is fetched with the token', async () => {
  const { hub, obtain } = await setUp({ ...BIG, ...SMALL }, { HF_TOKEN: 'hf_abc\r\n' });
  expect((await obtain()).name).toBe('big');
  expect(hub.requests).toMatchObject([{ authorization: 'Bearer hf_abc' }]);
});

test('a refusal is told once, the fallback is converted, and the choice is remembered', async () => {
  const { hub, env, notices, obtain } = await setUp({ ...SMALL, ...OLD });
  const model = await obtain();
  expect(await readdir(dirname(model.path(env)))).toEqual(['small.gguf']);
  hub.requests.length = 0;
  expect((await obtain()).name).toBe('small');
  expect(hub.requests).toEqual([]);
  expect(notices).toEqual(['The hub refused big (HTTP 403); using small']);
});

test('the last model serves where both others are refused, and is kept once they are served', async () => {
  const files = { ...OLD };
  const { hub, notices, obtain } = await setUp(files);
  expect((await obtain()).name).toBe('old');
  expect(notices).toEqual([
    'The hub refused big (HTTP 403); using small',
    'The hub refused small (HTTP 403); using old',
  ]);
  Object.assign(files, BIG, SMALL);
  hub.requests.length = 0;
  expect((await obtain()).name).toBe('old');
  expect(hub.requests).toEqual([]);
});

test('where every model is refused, the error says so and nothing is remembered', async () => {
  const files = {};
  const { obtain } = await setUp(files);
  await expect(obtain()).rejects.toThrow(/old: HTTP 403.*HF_ENDPOINT/);
  Object.assign(files, BIG);
  expect((await obtain()).name).toBe('big');
});

const [SMOLLM2, SMOLLM3] = ['SmolLM2-1.7B-Instruct-Q8_0', 'SmolLM3-3B-Q8_0'];

async function remember(folder, name) {
  await mkdir(join(folder, 'perdure/models'), { recursive: true });
  await writeFile(join(folder, 'perdure/models/default.json'), JSON.stringify({ name }));
}

test.each([SMOLLM2, SMOLLM3])('the name %s, given or remembered, is SmolLM3', async (name) => {
  const { folder, env } = await setUp({});
  expect((await localModelStatus({ env, name })).model).toBe(SMOLLM3);
  await remember(folder, name);
  expect((await localModelStatus({ env })).model).toBe(SMOLLM3);
});

test.each([
  ['an agent that names', SMOLLM2, 2],
  ['a cache that chose', undefined, 1],
])('%s SmolLM2 goes on with SmolLM3, and says so', async (_who, name, times) => {
  const { folder, env } = await setUp(BIG);
  if (!name) await remember(folder, SMOLLM2);
  const offered = [defaults[2], { ...defaults[0], name: SMOLLM3 }];
  const notices = [];
  for (const _command of [1, 2]) {
    const onProgress = ({ label, total }) => total ?? notices.push(label);
    for (const _request of [1, 2])
      expect((await obtainModel({ env, name, onProgress }, offered)).name).toBe(SMOLLM3);
  }
  expect(notices).toEqual(Array(times).fill(`${SMOLLM2} is no longer offered; using ${SMOLLM3}`));
});

test('a failed download is no refusal', async () => {
  const { hub, obtain } = await setUp({ ...BIG, ...SMALL });
  hub.corrupt = true;
  await expect(obtain()).rejects.toThrow(/^Cannot fetch the local model big: .*SHA-256/);
  hub.corrupt = false;
  expect((await obtain()).name).toBe('big');
});

test.each(['big', 'hf:org/big/big.gguf'])('the named model %s is never swapped', async (name) => {
  const { obtain } = await setUp(SMALL);
  await expect(obtain(name)).rejects.toThrow(/big: HTTP 403.*HF_TOKEN/);
});

test("a named file is held to the hub's checksum", async () => {
  const { hub, env, obtain } = await setUp(BIG);
  hub.corrupt = true;
  await expect(obtain('hf:org/big/big.gguf')).rejects.toThrow('SHA-256');
  hub.corrupt = false;
  expect(await readFile((await obtain('hf:org/big/big.gguf')).path(env))).toEqual(big);
});

test.each(['', 'missing.gguf', 'hf:org/big', 'hf:org/big/../../up.gguf'])(
  'the name "%s" is refused',
  async (name) => {
    const { hub, obtain } = await setUp(BIG);
    await expect(obtain(name)).rejects.toThrow(UsageError);
    expect(hub.requests).toEqual([]);
  },
);

test.each([{ HF_TOKEN: 'sec\nret' }, { HF_ENDPOINT: 'http://me:secret@127.0.0.1' }])(
  '%j is refused unquoted',
  async (more) => {
    const { obtain } = await setUp(BIG, more);
    const { message } = await obtain().catch((error) => error);
    expect(message).toContain(Object.keys(more)[0]);
    expect(message).not.toContain('sec');
  },
);

test('status and stop fetch, start and write nothing', async () => {
  const { hub, folder, env } = await setUp(BIG);
  const name = join(folder, 'mine.gguf');
  await writeFile(name, big);
  expect(await localModelStatus({ env })).toEqual({ ready: false, model: 'Qwen3-4B-Q4_K_M' });
  expect(await localModelStatus({ env, name })).toEqual({ ready: false, model: 'mine' });
  expect(await stopLocalModel({ env })).toBe(false);
  expect(hub.requests).toEqual([]);
  expect(await readdir(folder)).toEqual(['mine.gguf']);
});
