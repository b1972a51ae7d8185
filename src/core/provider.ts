import type { Env, ModelConfig } from './agent-file.js';

export type Provider = NonNullable<ModelConfig['provider']>;

/** The provider that the agent file names, else the one that its keys or the environment imply. */
export function providerOf(model: ModelConfig, env: Env): Provider {
  if (model.provider) return model.provider;
  if (model.baseUrl || model.apiKeyEnv || model.apiKey || env.OPENAI_BASE_URL || env.OPENAI_API_KEY)
    return 'openai';
  return env.ANTHROPIC_API_KEY ? 'anthropic' : 'local';
}

export function isSmall({ small }: Pick<ModelConfig, 'small'>, provider: Provider): boolean {
  return small ?? (provider === 'local' || provider === 'ollama');
}
