import type { Endpoint } from '../endpoint.js';
import type { Protocol } from './protocol.js';

const loaded: { openai?: Promise<Protocol>; anthropic?: Promise<Protocol> } = {};

/** Each SDK is imported on first need. */
export function loadProtocol({ protocol }: Pick<Endpoint, 'protocol'>): Promise<Protocol> {
  return (loaded[protocol] ??=
    protocol === 'openai'
      ? import('./openai.js').then(({ openai }) => openai)
      : import('./anthropic.js').then(({ anthropic }) => anthropic));
}
