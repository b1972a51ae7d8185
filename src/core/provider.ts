import type { ModelConfig } from './model-config.js';
import type { AgentConfig, Env } from './agent-file.js';

export type Provider = NonNullable<ModelConfig['provider']>;

/** The provider that the agent file names, else the one that its keys or the environment imply. */
export function providerOf(model: ModelConfig, env: Env): Provider {
  if (model.provider) return model.provider;
  if (
    model.baseUrl ||
    model.apiKeyEnv ||
    model.apiKeyCommand ||
    model.apiKey ||
    env.OPENAI_BASE_URL ||
    env.OPENAI_API_KEY
  )
    return 'openai';
  return env.ANTHROPIC_API_KEY ? 'anthropic' : 'local';
}

/** A provider's name, or `endpoint` for an address of the user's own. */
export function providerLabel({ model, env }: AgentConfig): string {
  const provider = providerOf(model, env);
  return provider === 'openai' && (model.baseUrl ?? env.OPENAI_BASE_URL) ? 'endpoint' : provider;
}

export function isSmall({ small }: Pick<ModelConfig, 'small'>, provider: Provider): boolean {
  return small ?? (provider === 'local' || provider === 'ollama');
}
