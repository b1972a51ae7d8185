// Calls between the benchmark and the processes that it starts.
import { fork } from 'node:child_process';
import { once } from 'node:events';

/** No key, server address or tracing switch of the user's reaches a contender. */
export const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) =>
    /^(PATH|HOME|TMPDIR|XDG_CACHE_HOME|NODE_OPTIONS|PERDURE_(TEMPORAL_BIN|LOG))$/.test(name),
  ),
);

/** In the child: offers these functions to the parent, and ends with it. */
export function serve(functions) {
  const all = {
    ...functions,
    cpuMs: () => (process.cpuUsage().user + process.cpuUsage().system) / 1000,
    memory: () => process.memoryUsage.rss(),
  };
  process.on('disconnect', () => process.exit());
  // The parent may have gone before its last question is answered.
  const reply = (message) => process.send(message, (error) => error && process.exit());
  process.on('message', async ({ id, name, args }) => {
    try {
      reply({ id, value: await all[name](...args) });
    } catch (error) {
      reply({ id, error: [error.message, error.cause?.message].filter(Boolean).join(': ') });
    }
  });
}

/** In the parent. The child's output goes to standard error, which keeps standard output for the table. */
export function startChild(module) {
  const child = fork(module, { env, stdio: ['ignore', 2, 2, 'ipc'] });
  const waiting = new Map();
  let calls = 0;
  const exited = once(child, 'exit').then(([code, signal]) => {
    for (const { reject } of waiting.values()) reject(new Error(`its process ended (${signal ?? code})`));
  });
  child.on('message', ({ id, value, error }) => {
    const { resolve, reject } = waiting.get(id);
    waiting.delete(id);
    if (error === undefined) resolve(value);
    else reject(new Error(error));
  });
  return {
    call: (name, ...args) =>
      new Promise((resolve, reject) => {
        waiting.set(++calls, { resolve, reject });
        child.send({ id: calls, name, args }, (error) => error && reject(error));
      }),
    kill: () => (child.kill('SIGKILL'), exited),
    stop: () => (child.connected && child.disconnect(), exited),
  };
}
