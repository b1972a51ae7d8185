import { get } from 'node:http';
import { type AddressInfo, createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';
const ANSWER_TIMEOUT_MS = 5000;

/** The first of the preferred ports that is free, or else any free port. */
export async function freePort(...preferred: (number | undefined)[]): Promise<number> {
  for (const port of preferred) {
    if (port !== undefined && (await bind(port).catch(() => undefined))) return port;
  }
  return bind(0);
}

/** Whether a loopback server answers with success. A process that is being killed still accepts connections. */
export function answers(port: number, path: string, headers: Record<string, string> = {}): Promise<boolean> {
  return new Promise((resolve) => {
    const request = get({ host: LOOPBACK, port, path, headers, agent: false, timeout: ANSWER_TIMEOUT_MS });
    request.on('response', (response) => resolve(response.resume().statusCode === 200));
    request.on('timeout', () => request.destroy());
    request.on('error', () => resolve(false));
  });
}

function bind(port: number): Promise<number> {
  return new Promise((resolve, reject) => {
    const server = createServer((socket) => socket.destroy()).on('error', reject);
    server.listen(port, LOOPBACK, () => {
      const bound = (server.address() as AddressInfo).port;
      server.close(() => resolve(bound));
    });
  });
}
