/** `perdure/testing`: a scripted model, and the test that every strategy must pass. */
export { assertSurvivesRollover, type RolloverCase } from './rollover.js';
export {
  type ScriptedModel,
  type ScriptedReply,
  type ScriptedRequest,
  startScriptedModel,
} from './scripted-model.js';
