import { DBOS } from '@dbos-inc/dbos-sdk';
import { serve } from '../support/child.js';
import { toolLoop } from './loop.js';

let workflow;

serve({
  async open({ modelUrl, url }) {
    const loop = toolLoop(modelUrl, (name, work) => DBOS.runStep(work, { name }));
    workflow = DBOS.registerWorkflow(loop, { name: 'agent' });
    DBOS.setConfig({ name: 'bench', systemDatabaseUrl: url, enableOTLP: false, logLevel: 'error' });
    await DBOS.launch();
  },
  run: (task) => workflow(task),
});
