/**
 * The workflow types, and nothing else: a worker registers every function that its bundle exports.
 * All runs on a worker share the modules imported from here, so none may keep a run's state at its top level.
 */
import { STRATEGY_OPTIONS as OPTIONS } from '../src/core/strategies.js';
import { defineStrategy } from './define-strategy.js';
import { chainOfThought as runChainOfThought } from './strategies/chain-of-thought.js';
import { critic as runCritic } from './strategies/critic.js';
import { planExecute as runPlanExecute } from './strategies/plan-execute.js';
import { reasonAndAct, react as runReact } from './strategies/react.js';
import { reflexion as runReflexion } from './strategies/reflexion.js';
import { revise as runRevise } from './strategies/revise.js';
import { selfAsk as runSelfAsk } from './strategies/self-ask.js';
import { toolLoop as runToolLoop } from './strategies/tool-loop.js';
import { treeOfThoughts as runTreeOfThoughts } from './strategies/tree-of-thoughts.js';

export { bare, evalCheck } from './eval.js';
export { perdureMemory } from './memory.js';
export { perdureWebhook } from './webhook.js';

export const toolLoop = defineStrategy({ options: OPTIONS['tool-loop'], run: runToolLoop, planFirst: true });
export const react = defineStrategy({
  options: OPTIONS.react,
  run: runReact,
  planFirst: true,
  skillLoop: reasonAndAct,
});
export const chainOfThought = defineStrategy({
  options: OPTIONS['chain-of-thought'],
  run: runChainOfThought,
  toolless: true,
});
export const planExecute = defineStrategy({ options: OPTIONS['plan-execute'], run: runPlanExecute });
export const reflexion = defineStrategy({ options: OPTIONS.reflexion, run: runReflexion, planFirst: true });
export const selfAsk = defineStrategy({ options: OPTIONS['self-ask'], run: runSelfAsk });
export const critic = defineStrategy({ options: OPTIONS.critic, run: runCritic });
export const treeOfThoughts = defineStrategy({
  options: OPTIONS['tree-of-thoughts'],
  run: runTreeOfThoughts,
  toolless: true,
});
export const revise = defineStrategy({
  options: OPTIONS.revise,
  run: runRevise,
  planFirst: true,
  unreviewed: ({ critic }) => !critic,
});
