import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/perdure.js';
import { env, serve } from '../support/harness.js';

test('a worker that encrypts can load the bundle', async () => {
  const client = await connect({
    env: { ...env, PERDURE_ENCRYPTION_KEY: randomBytes(32).toString('base64') },
  });
  onTestFinished(() => client.close());
  const { run } = await serve(['Done.'], {}, { client });
  expect(await run()).toMatchObject({ status: 'completed', answer: 'Done.' });
});
