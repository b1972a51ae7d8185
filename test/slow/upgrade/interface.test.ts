// What the docs, the help and the schemas of an earlier release show still works. Any other name is free to change.
import { once } from 'node:events';
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { describe, expect, onTestFinished, test } from 'vitest';
import { env, folder, scripted } from '../../support/harness.js';
import { release1, release2, today } from './builds.js';

const jsonIn = ({ root }, file) => JSON.parse(readFileSync(join(root, file), 'utf8'));
const STRATEGIES = release1.load('src/core/strategies.js').STRATEGY_NAMES;

/** A user's project, with this build installed. */
function projectOn({ root }, files = {}) {
  const cwd = folder({ 'package.json': { type: 'module' }, ...files });
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(root, join(cwd, 'node_modules/perdure'));
  for (const name of ['zod', 'hono', '@hono', '@types', '@temporalio'])
    symlinkSync(join(root, 'node_modules', name), join(cwd, 'node_modules', name));
  cpSync(join(release1.root, 'examples/library/tsconfig.json'), join(cwd, 'tsconfig.json'));
  return cwd;
}
const compile = (cwd) => execa('tsc', ['-p', cwd], { preferLocal: true });
const node = (cwd, ...args) =>
  execa(process.execPath, args, { cwd, env, extendEnv: false, timeout: 180_000 });

/** Every key and fixed value that a JSON Schema allows, as a path. */
function keysIn(document, schema, path = '', seen = []) {
  if (typeof schema !== 'object' || seen.includes(schema)) return [];
  const within = (child, at = path) => keysIn(document, child, at, [...seen, schema]);
  const referred = schema.$ref
    ?.split('/')
    .slice(1)
    .reduce((parent, key) => parent[key], document);
  const branches = [referred, schema.anyOf, schema.oneOf, schema.allOf, schema.then].flat();
  return [
    ...branches.flatMap((branch) => within(branch)),
    ...[schema.enum ?? schema.const ?? []].flat().map((value) => `${path} = ${value}`),
    ...[schema.items, schema.additionalProperties].flatMap((child) => within(child, `${path}[]`)),
    ...Object.entries(schema.properties ?? {}).flatMap(([key, child]) => [
      `${path}.${key}`,
      ...within(child, `${path}.${key}`),
    ]),
  ];
}

/** The words in a release's examples, and in the code that its README and user docs show. */
function documentedNames({ root }) {
  const textsIn = (dir, pattern) =>
    readdirSync(join(root, dir), { recursive: dir !== '.' })
      .filter((file) => pattern.test(file) && file !== 'architecture.md')
      .map((file) => readFileSync(join(root, dir, file), 'utf8'));
  const pages = [...textsIn('.', /^README/), ...textsIn('docs', /\.md$/)];
  const code = [
    ...pages.flatMap((page) => page.match(/```.*?```|`.*?`/gs) ?? []),
    ...textsIn('examples', /\.ts$/),
  ];
  // docs/library.md promises a workflow type for each strategy without spelling them out.
  const workflowTypes = STRATEGIES.map((name) => name.replace(/-(.)/g, (_, letter) => letter.toUpperCase()));
  return new Set([
    ...code
      .join('\n')
      .replace(/\/\/ .*/g, '')
      .match(/\w+/g),
    ...workflowTypes,
  ]);
}

/** The values and types that the declaration file of an entry point exports. */
function exportsOf(file) {
  const declarations = readFileSync(file.replace(/js$/, 'd.ts'), 'utf8');
  const listed = [...declarations.matchAll(/^export (?:type )?\{(.*?)\}/gm)].flatMap(
    ([, list]) => list.match(/\w+(?=\s*(,|$))/g) ?? [],
  );
  return [...listed, ...(declarations.match(/(?<=^export (declare function|interface) )\w+/gm) ?? [])];
}

describe.each([release1, release2])("today's build has release $number's", (release) => {
  /** `one` is an item that the release is known to have, which shows that the listing works. */
  async function expectNothingLost(listOf, one) {
    const [before, now] = await Promise.all([release, today].map(listOf));
    expect(before).toContain(one);
    expect(before.filter((item) => !now.includes(item))).toEqual([]);
  }

  test('documented exports', async () => {
    const documented = documentedNames(release);
    const files = Object.entries(jsonIn(release, 'package.json').exports)
      .filter(([, file]) => file.endsWith('.js'))
      .map(([path, file], index) => {
        const names = exportsOf(join(release.root, file)).filter((name) => documented.has(name));
        expect(names, path).not.toEqual([]);
        return [`entry-${index}.ts`, `export { ${names.join(', ')} } from '${join('perdure', path)}';`];
      });
    await compile(projectOn(today, Object.fromEntries(files)));
  });

  test('commands, arguments and flags', async () => {
    const [before, now] = [release, today].map((build) => build.load('src/cli/program.js').program);
    const below = (command, path = 'perdure') => [
      { path, command },
      ...command.commands.flatMap((child) => below(child, `${path} ${child.name()}`)),
    ];
    const accepted = (program) =>
      below(program).flatMap(({ path, command }) => [
        path,
        ...command.registeredArguments.map(({ variadic }, n) => `${path} $${n + 1}${variadic ? '...' : ''}`),
        ...command.options.flatMap(({ short, long, required, optional }) =>
          [short, long]
            .filter(Boolean)
            .map((flag) => `${path} ${flag}${required || optional ? ' VALUE' : ''}`),
        ),
      ]);
    const demanded = (program) =>
      below(program)
        .filter(({ path }) => accepted(before).includes(path))
        .flatMap(({ path, command }) => [
          ...command.registeredArguments.flatMap(({ required }, n) => (required ? `${path} $${n + 1}` : [])),
          ...command.options.flatMap(({ mandatory, long }) => (mandatory ? `${path} ${long}` : [])),
        ]);
    await expectNothingLost(
      (build) => accepted(build === today ? now : before),
      'perdure schedule create --cron VALUE',
    );
    expect(demanded(before)).toEqual(expect.arrayContaining(demanded(now)));
  });

  test('HTTP routes, with their parameters and fields', () =>
    expectNothingLost(async (build) => {
      const agent = { name: 'routes', model: { baseUrl: (await scripted([])).url, name: 'scripted' } };
      const file = join(folder({ 'agent.json': agent }), 'agent.json');
      const server = build.cli(['serve', file, '--port', '0'], env);
      onTestFinished(() => void server.kill('SIGKILL'));
      const [url] = await Promise.race([once(server.stdout, 'data'), server]);
      const document = await (await fetch(`${String(url).trim()}/openapi.json`)).json();
      const fields = (body, path) => keysIn(document, body?.content?.['application/json']?.schema, path);
      return Object.entries(document.paths).flatMap(([path, methods]) =>
        Object.entries(methods).flatMap(([method, { parameters, requestBody, responses }]) => [
          `${method} ${path}`,
          ...parameters.map((one) => `${method} ${path} ${one.in} ${one.name}`),
          ...fields(requestBody, `${method} ${path} body`),
          ...Object.entries(responses).flatMap(([status, body]) =>
            fields(body, `${method} ${path} ${status}`),
          ),
        ]),
      );
    }, 'post /runs body.budget.modelCalls'));

  test('agent-file keys', () =>
    expectNothingLost((build) => {
      const schema = jsonIn(build, 'agent.schema.json');
      return keysIn(schema, schema);
    }, '.tools.mcp[].effects[] = unsafe'));
});

describe.each([
  { ...release1, examples: ['library'] },
  { ...release2, examples: ['library', 'refunds'] },
])('a program written against release $number', (release) => {
  function programOn(build) {
    const cwd = projectOn(build);
    cpSync(join(import.meta.dirname, `programs/release-${release.number}`), cwd, { recursive: true });
    for (const name of release.examples)
      cpSync(join(release.root, 'examples', name), join(cwd, 'examples', name), { recursive: true });
    return cwd;
  }

  test('compiles against that release', async () => {
    await compile(programOn(release));
  });

  test("compiles and runs against today's build", async () => {
    const cwd = programOn(today);
    await compile(cwd);
    expect((await node(cwd, 'dist/main.js')).stdout).toBe('All held.');
  });
});
