// Preloaded into each command that a test starts, so that the libraries are compiled once for the suite.
// From Node 22.1, NODE_COMPILE_CACHE does this.
const { existsSync, readFileSync, renameSync, writeFileSync } = require('node:fs');
const { hash, randomUUID } = require('node:crypto');
const Module = require('node:module');
const path = require('node:path');
const { Script } = require('node:vm');

const folder = process.env.TEST_COMPILE_CACHE;
const compile = Module.prototype._compile;

Module.prototype._compile = function (source, filename, format) {
  // A cached script can neither import nor start with a shebang.
  const fits = filename.includes('node_modules') && format !== 'module' && !/^#!|\bimport\(/.test(source);
  if (!folder || !fits) return compile.call(this, source, filename, format);

  const file = path.join(folder, hash('sha1', filename));
  const cachedData = existsSync(file) ? readFileSync(file) : undefined;
  const script = new Script(Module.wrap(source), { filename, cachedData });
  const load = Object.assign((id) => this.require(id), Module.createRequire(filename));
  script.runInThisContext().call(this.exports, this.exports, load, this, filename, path.dirname(filename));
  if (cachedData) return;
  // Another command may read the file at any moment.
  const draft = path.join(folder, randomUUID());
  writeFileSync(draft, script.createCachedData());
  renameSync(draft, file);
};
