import { execFileSync } from 'node:child_process';
import { lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';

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

export const GIT = 'git -c user.name=test -c user.email=test@example.com';
export const shell = (cwd, command, input?) =>
  execFileSync('sh', ['-c', command], { cwd, input, encoding: 'utf8', stdio: 'pipe' });
