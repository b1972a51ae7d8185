import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { sdk } from './sdk.js';

/** The code of the bare workflows, built on perdure's copy of the SDK. */
export async function bareBundle() {
  const { bundleWorkflowCode, DefaultLogger } = sdk('@temporalio/worker');
  const modules = [dirname(dirname(dirname(sdk.resolve('@temporalio/worker/package.json'))))];
  const { code } = await bundleWorkflowCode({
    workflowsPath: fileURLToPath(new URL('workflow.js', import.meta.url)),
    logger: new DefaultLogger('ERROR'),
    webpackConfigHook: (config) => ({
      ...config,
      resolve: { ...config.resolve, modules: [config.resolve.modules[0], ...modules, 'node_modules'] },
    }),
  });
  return code;
}
