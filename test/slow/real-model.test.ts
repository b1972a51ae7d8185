// The built command on the local model. The first run downloads it.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { cli, env, folder, until } from '../support/harness.js';
import { PRODUCT, PRODUCT_TASK } from '../support/strategy-scripts.js';

test("killing the model's server in mid-run costs one retry", async () => {
  const running = cli(['run', PRODUCT_TASK, '--json'], { cwd: folder() });
  await until(() => running.output().stderr.includes('turn 1 / evaluate_expression'), 1_500_000);
  // Killed between two calls, the server is back at no cost. The answer takes seconds to write.
  await sleep(1500);
  const state = readdirSync(env.PERDURE_HOME).find((file) => /^model-.*\.json$/.test(file));
  process.kill(JSON.parse(readFileSync(join(env.PERDURE_HOME, state), 'utf8')).pid, 'SIGKILL');

  const { id, answer } = (await running).json();
  expect(answer.replaceAll(',', '')).toContain(PRODUCT);
  const { steps } = (await cli(['inspect', id, '--json'])).json();
  expect(steps.map(({ attempts }) => attempts)).toEqual([1, 1, 2]);
});
