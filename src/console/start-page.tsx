import type { VNode } from 'preact';
import { agentNames, post } from './api.js';
import { BudgetFields, budgetIn } from './budget.js';
import { useCaller } from './caller.js';
import { Field, Form, jsonIn, type Values } from './forms.js';
import { Progress, Title } from './parts.js';
import { usePolled } from './polling.js';
import { runLink } from './routing.js';

export function StartPage(): VNode {
  const agents = usePolled('agents', agentNames);
  const { tenant } = useCaller();
  return (
    <div class="narrow">
      <Title>New run</Title>
      <Progress of={agents} what="the agents" />
      {agents.value && (
        <Form onSend={start}>
          <Field label="Agent" name="agent" options={agents.value} />
          <Field label="Task" name="task" rows={6} required />
          <details>
            <summary>Id, labels, context and budget</summary>
            <div class="stack">
              <div class="fields">
                <Field label="Id" name="id" />
                {!tenant && <Field label="Tenant" name="tenant" />}
              </div>
              <Field label="Labels" name="labels" rows={2} hint="One key=value on each line." />
              <Field
                label="Context"
                name="context"
                rows={2}
                hint="JSON for the tools. The model does not see it."
              />
              <BudgetFields hint="A start can only lower the agent's own limits." />
            </div>
          </details>
          <div class="buttons">
            <button class="primary">Start</button>
          </div>
        </Form>
      )}
    </div>
  );
}

async function start(values: Values): Promise<void> {
  const [id, tenant, labels, context] = ['id', 'tenant', 'labels', 'context'].map(
    (name) => values[name]?.trim() || undefined,
  );
  const run = await post('runs', {
    agent: values.agent,
    task: values.task,
    id,
    tenant,
    labels: labels && Object.fromEntries(labels.split(/\s*\n\s*/).map(labelIn)),
    context: context && jsonIn('Context', context),
    budget: budgetIn(values),
  });
  location.hash = runLink(run.id);
}

function labelIn(line: string): [string, string] {
  const [, key, value = ''] = /^([^=]+)=(.*)$/.exec(line) ?? [];
  if (!key) throw new Error(`Write the label “${line}” as key=value.`);
  return [key.trim(), value.trim()];
}
