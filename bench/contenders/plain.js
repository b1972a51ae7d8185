import { serve } from '../support/child.js';
import { toolLoop } from './loop.js';

let loop;

serve({
  open({ modelUrl }) {
    loop = toolLoop(modelUrl, (_name, work) => work());
  },
  run: (task) => loop(task),
});
