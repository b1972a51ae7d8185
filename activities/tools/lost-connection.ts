import { isRecord } from '../../src/core/json.js';

/** From Node, from fetch and from database drivers. */
const LOST = new Set<unknown>([
  'ECONNRESET',
  'ECONNABORTED',
  'EPIPE',
  'ERR_HTTP2_STREAM_ERROR',
  'UND_ERR_SOCKET',
  'UND_ERR_HEADERS_TIMEOUT',
  'UND_ERR_BODY_TIMEOUT',
  'UND_ERR_RES_CONTENT_LENGTH_MISMATCH',
  'PROTOCOL_CONNECTION_LOST',
]);
const NEVER_MADE = new Set<unknown>(['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT']);
const MOST_CAUSES = 8;

/** Whether a request may have arrived though no answer came back: its connection broke, or its sender gave up waiting. */
export function lostConnection(error: unknown): boolean {
  if (neverConnected(error)) return false;
  return causesOf(error).some(
    ({ code, name, message }) =>
      LOST.has(code) ||
      code === 'ETIMEDOUT' ||
      name === 'TimeoutError' ||
      message === 'Connection terminated unexpectedly',
  );
}

export function neverConnected(error: unknown): boolean {
  return causesOf(error).some(
    ({ code, syscall, message }) =>
      NEVER_MADE.has(code) ||
      syscall === 'connect' ||
      String(message).includes('before secure TLS connection'),
  );
}

/** The error and those inside it. Node lists its attempts at a host's addresses in `errors`. */
function causesOf(error: unknown): Record<string, unknown>[] {
  const causes = [error].filter(isRecord);
  for (const { cause, errors } of causes) {
    if (causes.length < MOST_CAUSES) causes.push(...[cause, errors].flat().filter(isRecord));
  }
  return causes;
}
