import type { Picture } from '../../src/core/attachments.js';
import type { ToolDefinition } from '../../src/core/tools.js';
import type { ToolOutcome } from '../../src/core/steps.js';

/** A tool that has a second form, with fuller descriptions and higher limits, for a model that is not small. */
export interface BuiltInTool<Args = unknown> extends ToolDefinition<Args> {
  capable?: Partial<ToolDefinition<Args>>;
  /** A tool that the capable form's results refer to. It is renamed where a user's tool has its name. */
  companion?: ToolDefinition;
  /** It is safe to repeat only once the workspace has been put back as it was before the call. */
  needsRestore?: true;
  /** A call that sets this argument first waits for that long, so repeating it is polling and not a loop. */
  waitArgument?: string;
}

export function formOf(tool: BuiltInTool, capable: boolean | undefined): ToolDefinition {
  return capable && tool.capable ? { ...tool, ...tool.capable } : tool;
}

/** A result, with the plain text that the model reads in its place, what the call saw of a file, the one that it wrote, and its pictures. */
export class Annotated {
  constructor(
    readonly value: unknown,
    readonly annotations: Pick<ToolOutcome, 'text' | 'seen' | 'job'> & {
      pictures?: Picture[];
      wrote?: string;
    },
  ) {}
}

/** A failure whose message is recorded and identifies the mistake, while the model may read other text. */
export class ExplainedError extends Error {
  constructor(
    message: string,
    readonly annotations: Pick<ToolOutcome, 'text' | 'findings'>,
  ) {
    super(message);
  }
}
