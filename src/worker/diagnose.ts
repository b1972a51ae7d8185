import { stat } from 'node:fs/promises';
import { loadCheckModule } from '../../activities/checks/code-checks.js';
import type { OpenAgent } from '../../activities/index.js';
import { settingsFor } from '../../activities/model/endpoint.js';
import { aidsOf, basePrompt, projectContext } from '../../activities/setup.js';
import { findServer, openClient } from '../client/server.js';
import type { AgentConfig } from '../core/agent-file.js';
import { messageOf } from '../core/errors.js';
import type { Role } from '../core/model.js';
import type { Effect } from '../core/tools.js';
import { checkCorpus, checkNewRun, openAgent } from './open-agent.js';

export interface Diagnosis {
  agent: string;
  strategy: string;
  models: Record<string, { provider: string; name: string }>;
  tools: { name: string; effect: Effect; approval?: true }[];
  skills: { name: string; description: string }[];
  systemPrompt: string;
  warnings: string[];
  errors: string[];
}

const WITHOUT_NATIVE_TOOLS = ['react', 'chain-of-thought', 'tree-of-thoughts'];

/** Finds every fault in a set-up. It starts neither Temporal nor the local model, and downloads nothing. */
export async function diagnose(agent: AgentConfig): Promise<Diagnosis> {
  const opened = await openAgent(agent, {
    memory() {
      throw new Error('A check reads no memory');
    },
  });
  const { registry, models } = opened;
  await registry.close();
  const context = await projectContext(agent);
  const tools = registry.own;
  const needsTools = tools.length > 0 && !WITHOUT_NATIVE_TOOLS.includes(agent.strategy);
  const roles = await Promise.all(models.roles.map((role) => examineRole(opened, role, needsTools)));
  const thrown = await Promise.allSettled(otherChecks(opened));
  return {
    agent: agent.name,
    strategy: agent.strategy,
    models: Object.fromEntries(roles.map(({ role, provider, name }) => [role, { provider, name }])),
    tools: tools.map(({ name, effect, approval }) => ({ name, effect, approval })),
    skills: [...registry.skills.values()].map(({ name, description }) => ({ name, description })),
    systemPrompt: basePrompt(agent, context.text),
    warnings: [
      ...new Set([...registry.warnings, ...context.warnings, ...roles.flatMap((one) => one.warnings)]),
    ],
    errors: [
      ...new Set([
        ...registry.errors,
        ...registry.skillErrors,
        ...context.errors,
        ...roles.flatMap((one) => one.errors),
        ...thrown.flatMap((one) => (one.status === 'rejected' ? messageOf(one.reason) : [])),
      ]),
    ],
  };
}

async function examineRole(
  { agent, models }: OpenAgent,
  role: Role,
  needsTools: boolean,
): Promise<{ role: Role; provider: string; name: string; errors: string[]; warnings: string[] }> {
  const { provider, name } = settingsFor(agent, role);
  if (provider === 'local') {
    const { localModelStatus } = await import('../local/model/model-server.js');
    try {
      const { ready, model } = await localModelStatus({ env: agent.env, name });
      return {
        role,
        provider,
        name: model,
        errors: [],
        warnings: ready ? [] : [`The first run downloads the local model, ${model}`],
      };
    } catch (error) {
      return { role, provider, name: name ?? '', errors: [messageOf(error)], warnings: [] };
    }
  }
  const { errors, warnings } = await models.probe(role, {
    tools: needsTools && (role === 'main' || role === 'fallback' || role.startsWith('agent:')),
  });
  const info = await models.info(role).catch(() => undefined);
  if (role === 'main' && info && agent.roles.escalation && !aidsOf(agent, info).escalation) {
    warnings.push('roles.escalation is never asked; set aids.escalation or model.small');
  }
  return { role, provider, name: info?.name ?? name ?? '', errors, warnings };
}

function otherChecks(opened: OpenAgent): Promise<unknown>[] {
  const { checks, tools, env, workflows, strategy, workspace } = opened.agent;
  const web = async (): Promise<void> => {
    const fault = tools.web && (await import('../../activities/tools/web/index.js')).webFault(tools.web, env);
    if (fault) throw new Error(fault);
  };
  const temporal = async (): Promise<void> => {
    if (env.TEMPORAL_ADDRESS) await (await openClient(await findServer({ env }))).connection.close();
  };
  const bundle = async (): Promise<void> => {
    if (workflows) await (await import('./bundle.js')).requireStrategy(workflows, strategy);
  };
  return [
    ...checks.flatMap(({ module }) => (module ? loadCheckModule(module) : [])),
    stat(workspace).catch(() =>
      Promise.reject(new Error(`The workspace ${workspace} does not exist; make it`)),
    ),
    checkNewRun(opened, {}),
    checkCorpus(opened.agent),
    web(),
    temporal(),
    bundle(),
  ];
}
