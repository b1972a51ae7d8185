import { execa } from 'execa';
import { beforeAll, describe, expect, it } from 'vitest';
import { call, env, lastOf, perdure, scripted } from '../support/harness.js';

beforeAll(() => execa('tsc', ['-p', 'examples/library'], { preferLocal: true }));

/** An example must end by itself, and with 0. */
async function example(name, script, extra = {}) {
  const model = await scripted(script);
  const { stdout, stderr } = await execa(
    'node',
    [`${import.meta.dirname}/../../examples/library/dist/${name}.js`],
    {
      cwd: env.PERDURE_HOME,
      extendEnv: false,
      env: { ...env, OPENAI_BASE_URL: model.url, ...extra },
      timeout: 80_000,
    },
  );
  expect(stderr).not.toContain('No activities registered');
  return stdout.split('\n');
}

describe('the library examples', () => {
  it('run an agent with a typed tool', async () => {
    const script = (request, index) => (index === 0 ? call('tide', { port: 'Dover' }) : lastOf(request));
    expect(await example('typed-tool', script)).toEqual([expect.stringContaining('11:47')]);
  });

  it('approve one call and deny another', async () => {
    const calls = [
      { name: 'refund', arguments: { order: 'A1', euros: 20 } },
      { name: 'refund', arguments: { order: 'B2', euros: 900 } },
    ];
    expect(
      await example('approvals', (request, index) => (index === 0 ? { calls } : lastOf(request))),
    ).toEqual(['Refunded 20 euros on A1', expect.stringContaining('Over 100 euros needs a manager')]);
  });

  it('use a key for each tenant', async () => {
    const keys = { NORTH_API_KEY: 'key-of-north', SOUTH_API_KEY: 'key-of-south' };
    const script = ({ headers }) => `paid by ${headers.authorization.split('-').at(-1)}`;
    expect(await example('tenant-keys', script, keys)).toEqual([
      'north: paid by north',
      'south: paid by south',
      expect.stringMatching(/^west: blocked: .*has no key/),
    ]);
  });

  it("start an agent as a child of the user's workflow", async () => {
    const server = { TEMPORAL_ADDRESS: perdure.server.address };
    expect(await example('child-workflow', ['Sorry about that.'], server)).toEqual([
      'Sent: Sorry about that.',
    ]);
  });

  it('test an agent', async () => {
    expect(await example('testing', [])).toContainEqual(expect.stringMatching(/ pass 2$/));
  });
});
