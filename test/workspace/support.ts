import { execFileSync } from 'node:child_process';
import { lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { call, env, folder, perdure, serve } from '../support/harness.js';

export const write = (path, content) => call('write_file', { path, content });
export const sh = (command) => call('run_command', { command });

/** An agent with a store of its own, whose runs copy a folder of these files. */
export async function coder(script, files = {}, { workspace = {}, ...file } = {}, options = {}) {
  const from = typeof files === 'string' ? files : folder(files);
  const store = file.store ?? folder();
  const tools = { files: { write: true }, shell: true };
  const served = await serve(
    script,
    { strategy: 'tool-loop', tools, approval: [], workspace: { from, ...workspace }, ...file, store },
    options,
  );
  return { ...served, from, store };
}

/** A script that answers by the turn of each conversation, so that many runs can share it. */
export const byTurn =
  (turns) =>
  ({ messages }) =>
    turns(messages.find(({ role }) => role === 'user').content)[
      messages.filter(({ role }) => role === 'assistant').length
    ];

/** Everything in a folder, read without any of perdure's code. Names and bytes are Latin-1. */
export function contents(dir, { modes = false, skip = '' } = {}, prefix = '') {
  const at = (name) => Buffer.concat([Buffer.from(`${dir}/`), Buffer.from(prefix + name, 'latin1')]);
  return Object.fromEntries(
    readdirSync(at(''), 'latin1').flatMap((name) => {
      if (name === skip) return [];
      const path = prefix + name;
      const stats = lstatSync(at(name));
      const mode = modes ? `${(stats.mode & 0o777).toString(8)} ` : '';
      if (stats.isSymbolicLink()) return [[path, `-> ${readlinkSync(at(name), 'latin1')}`]];
      if (stats.isFile()) return [[path, mode + readFileSync(at(name), 'latin1')]];
      const below = Object.entries(contents(dir, { modes, skip }, `${path}/`));
      return modes ? [[`${path}/`, mode], ...below] : below;
    }),
  );
}

export async function filesOf(id, step?, options = {}) {
  const { out } = await perdure.files(id, { out: folder(), step });
  return contents(out, options);
}

export const GIT = 'git -c user.name=test -c user.email=test@example.com';
export const shell = (cwd, command, input?) =>
  execFileSync('sh', ['-c', command], { cwd, env, input, encoding: 'utf8', stdio: 'pipe' });
