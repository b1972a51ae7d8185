/** `perdure`: starts, controls and reads runs. */
export { Conflict } from './client/control.js';
export type { Deleted } from './client/delete.js';
export { UnknownRun } from './client/history/reader.js';
export type { ForkOptions } from './client/start-fork.js';
export { connect, type ConnectOptions, type Perdure } from './client/perdure.js';
export type { Exported, ExportOptions } from './record/export.js';
export type { ListFilter } from './client/list.js';
export type { StartOptions } from './client/start.js';
export type { Action, InspectedRun, Note, Run, RunEvent, RunId, Step, WholeStep } from './client/types.js';
export {
  type AgentDefinition,
  defineAgent,
  type DefinedAgent,
  type OutputOf,
} from './config/define-agent.js';
export type { UsageFilter, UsageRow } from './client/usage.js';
export type { Applied, ApplyOptions } from './client/workspace/apply.js';
export type { Freed, GcOptions } from './client/gc.js';
export type { DeleteOptions } from './client/leftovers.js';
export { ApplyConflict } from './client/workspace/conflict.js';
export type { DiffOptions } from './client/workspace/index.js';
export { loadAgent } from './config/load-agent.js';
export type { AgentConfig, AgentFile } from './core/agent-file.js';
export type { Budget } from './core/budget.js';
export type { Failure, Verdict } from './core/checks.js';
export { UsageError } from './core/errors.js';
export type { WebhookEvent } from './core/notify.js';
export type { Pending, Status, StopReason } from './core/run.js';
export { defineTool, OutcomeUnknown, type ToolContext, type ToolDefinition } from './core/tools.js';
export type { Usage } from './core/usage.js';
export type { FileChange } from './core/workspace.js';
