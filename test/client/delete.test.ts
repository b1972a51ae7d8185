import { expect, onTestFinished, test } from 'vitest';
import { UnknownRun } from '../../src/index.js';
import { call, cli, perdure, serve, unique } from '../support/harness.js';

const { workflow } = perdure.temporal;
const executionsOf = async ({ name }) => (await workflow.count(`PerdureAgent = "${name}"`)).count;

test('a run that has rolled over and waits is deleted whole, with no worker, and its id is free again', async () => {
  const tools = ['look', 'refund'].map((name) => ({ name, description: name, run: () => 'ok' }));
  const { agent, run, worker } = await serve(
    [call('look'), call('refund'), 'Kept'],
    { approval: ['refund'] },
    { tools, rollOverAt: 1 },
  );
  const { id, status } = await run({ id: unique(`it's "odd" \\`) });
  const kept = await run();
  await worker.stop();
  expect(status).toBe('waiting');
  await expect.poll(() => executionsOf(agent), { timeout: 20_000 }).toBeGreaterThan(2);
  const { firstRunId } = (await workflow.getHandle(id).describe()).raw.workflowExecutionInfo;

  const deleted = await cli(['delete', id, '--json']);
  expect([deleted.code, deleted.json()]).toEqual([
    0,
    { runs: [id], schedules: [], memory: [], warnings: [] },
  ]);
  const left = workflow.list({ query: `PerdureAgent = "${agent.name}"` });
  for await (const { workflowId } of left) expect(workflowId).toBe(kept.id);
  await expect(workflow.getHandle(id, firstRunId).fetchHistory()).rejects.toThrow();
  await expect(perdure.delete(id)).rejects.toThrow(UnknownRun);
  expect((await perdure.get(kept.id)).answer).toBe('Kept');
  await perdure.start({ agent, id, task: 'Another task' });
  await workflow.getHandle(id).terminate();
});

test("another program's workflow is not deleted, and a tenant is only with --yes", async () => {
  const foreign = await workflow.start('payroll', { workflowId: unique('payroll'), taskQueue: 'payroll' });
  onTestFinished(() => foreign.terminate());
  await expect(perdure.delete(foreign.workflowId)).rejects.toThrow(UnknownRun);
  expect((await foreign.describe()).status.name).toBe('RUNNING');
  for (const target of [{}, { tenant: '' }, undefined])
    await expect(perdure.delete(target)).rejects.toThrow("Give a run's id, or a tenant");
  expect(await cli(['delete', '--tenant', 'acme'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('add --yes'),
  });
});

test("deleting a tenant spares another tenant's run that has taken the id of one of its own", async () => {
  const [workflowId, first, second] = [unique('reused'), unique('tenant'), unique('tenant')];
  const start = (tenant) =>
    workflow.start('toolLoop', {
      workflowId,
      taskQueue: unique('unserved'),
      args: [{ task: 'Wait', tenant }],
    });
  await (await start(first)).terminate();
  const kept = await start(second);
  await expect.poll(async () => (await workflow.count(`WorkflowId = "${workflowId}"`)).count).toBe(2);
  expect(await perdure.delete({ tenant: first })).toMatchObject({ runs: [workflowId] });
  expect((await kept.describe()).status.name).toBe('RUNNING');
  await kept.terminate();
});
