// One real Temporal server for the whole suite: the embedded one, in a home of its own.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stopLocalModel } from '../../src/local/model/model-server.js';
import { ensureTemporal, stopTemporal } from '../../src/local/temporal/server.js';

export default async function setup(project) {
  const home = mkdtempSync(join(tmpdir(), 'perdure-test-'));
  const env = { ...process.env, PERDURE_HOME: home };
  await ensureTemporal({ env, onProgress: ({ label, total }) => total ?? console.error(label) });
  project.provide('home', home);
  return async () => {
    await Promise.all([stopTemporal({ env }), stopLocalModel({ env })]);
    rmSync(home, { recursive: true, force: true });
  };
}
