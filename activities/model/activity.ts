import { ApplicationFailure, Context } from '@temporalio/activity';
import { messageOf } from '../../src/core/errors.js';
import { ModelError, type Role } from '../../src/core/model.js';
import {
  type Activities,
  type FaultType,
  isProgress,
  MAX_ATTEMPTS,
  type ModelChoice,
  type ModelProgress,
  type Models as ModelInfos,
  SILENT_ATTEMPT,
} from '../../src/core/steps.js';
import { oneLine, sliceText } from '../../src/core/text.js';
import { currentRunId, withHeartbeat } from '../heartbeat.js';
import type { Models } from './models.js';
import type { PromptCache } from './prompt-cache.js';

const STREAMED_TAIL = 4000;

/** Gives the API key for one run, so that a worker can serve several tenants. Undefined leaves the agent's own. */
export type ApiKeyFor = (run: {
  id: string;
  tenant?: string;
  role: Role;
}) => string | undefined | Promise<string | undefined>;

export function modelActivities(
  models: Models,
  prompts: PromptCache,
  apiKeyFor?: ApiKeyFor,
): Pick<Activities, 'callModel' | 'describeModels'> {
  async function access(
    role: Role,
    { model, tenant }: ModelChoice,
  ): Promise<{ name?: string; apiKey?: string }> {
    try {
      return { name: model, apiKey: await apiKeyFor?.({ id: currentRunId(), tenant, role }) };
    } catch (error) {
      throw new ModelError('blocked', `apiKeyFor gave no key for this run: ${messageOf(error)}`);
    }
  }

  return {
    describeModels: (choice) =>
      withHeartbeat(async (signal) => {
        try {
          const infos = models.roles.map(async (role) => [
            role,
            await models.info(role, await access(role, choice)),
          ]);
          return Object.fromEntries(await Promise.all(infos)) as ModelInfos;
        } catch (error) {
          signal.throwIfAborted();
          throw failureOf(error, { failedAttempts: [] });
        }
      }),

    callModel(step) {
      let progress = progressSoFar();
      if (step.metered && progress.failedAttempts.some(({ lost }) => lost)) {
        throw fault('lost', SILENT_ATTEMPT.error, progress, true);
      }
      const onText = (text: string): void => {
        progress = {
          ...progress,
          text: sliceText(text, Math.max(0, text.length - STREAMED_TAIL)),
          length: text.length,
        };
      };
      const earlier = progress.failedAttempts.length > 0 ? progress.failedAttempts : undefined;
      return withHeartbeat(
        async (signal) => {
          try {
            const { role, schema, stop, temperature, maxTokens } = step;
            const request = { ...(await prompts.promptOf(step)), schema, stop, temperature, maxTokens };
            let sentAt = Date.now();
            const completion = await models.complete(role, request, {
              signal,
              onText,
              onSent: () => void (sentAt = Date.now()),
              ...(await access(role, step)),
            });
            return { ...completion, ms: Date.now() - sentAt, failedAttempts: earlier };
          } catch (error) {
            signal.throwIfAborted();
            const known = error instanceof ModelError ? error : undefined;
            const message = oneLine(messageOf(error), 1000);
            if (known?.kind === 'overflow') {
              return { overflow: { message, limit: known.details.limit }, failedAttempts: earlier };
            }
            const attempt = { error: message, lost: known?.details.lost || undefined };
            progress = { failedAttempts: [...progress.failedAttempts, attempt] };
            // Temporal's history forgets failed attempts; the next attempt reads them from here.
            Context.current().heartbeat(progress);
            throw failureOf(error, progress, step.metered && attempt.lost);
          }
        },
        () => progress,
      );
    },
  };
}

/** An attempt that left no word died with its worker, or was cut by its shutdown. */
function progressSoFar(): ModelProgress {
  const { heartbeatDetails, attempt } = Context.current().info;
  const known = isProgress(heartbeatDetails) ? heartbeatDetails.failedAttempts : [];
  return {
    failedAttempts: Array.from({ length: attempt - 1 }, (_, index) => known[index] ?? SILENT_ATTEMPT),
  };
}

function failureOf(error: unknown, progress: ModelProgress, mustAskBudget?: boolean): ApplicationFailure {
  const known = error instanceof ModelError ? error : undefined;
  const details = { ...progress, retryAfterMs: known?.details.retryAfterMs };
  if (known?.kind === 'blocked') return fault('blocked', known.message, details, true);
  const last = Context.current().info.attempt >= MAX_ATTEMPTS;
  return fault(mustAskBudget ? 'lost' : 'outage', messageOf(error), details, last || mustAskBudget === true);
}

function fault(
  type: FaultType,
  message: string,
  progress: ModelProgress,
  final: boolean,
): ApplicationFailure {
  return ApplicationFailure.create({
    type,
    message: oneLine(message, 1000),
    details: [progress],
    nonRetryable: final,
    nextRetryDelay: progress.retryAfterMs,
  });
}
