// Whatever release 1 exported or accepted, today's build does too.
import { once } from 'node:events';
import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { describe, expect, onTestFinished, test } from 'vitest';
import { env, folder, scripted } from '../../support/harness.js';
import { release1, today } from './builds.js';

const jsonIn = ({ root }, file) => JSON.parse(readFileSync(join(root, file), 'utf8'));
const ENTRY_POINTS = Object.entries(jsonIn(release1, 'package.json').exports)
  .filter(([, file]) => file.endsWith('.js'))
  .map(([path, file]) => ({ name: join('perdure', path), file: join(release1.root, file) }));

/** `one` is an item that release 1 is known to have, which shows that the listing works. */
async function expectNothingLost(listOf, one) {
  const [before, now] = await Promise.all([release1, today].map(listOf));
  expect(before).toContain(one);
  expect(before.filter((item) => !now.includes(item))).toEqual([]);
}

/** A user's project, with this build installed. */
function projectOn({ root }, files = {}) {
  const cwd = folder({ 'package.json': { type: 'module' }, ...files });
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(root, join(cwd, 'node_modules/perdure'));
  for (const name of ['zod', '@types', '@temporalio'])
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

describe("today's build has release 1's", () => {
  test('exported values', () =>
    expectNothingLost(async (build) => {
      const list = `for (const name of ${JSON.stringify(ENTRY_POINTS.map(({ name }) => name))})
        for (const [key, value] of Object.entries(await import(name))) console.log(name, key, typeof value);`;
      return (await node(projectOn(build, { 'list.js': list }), 'list.js')).stdout.split('\n');
    }, 'perdure/worker startWorker function'));

  test('exported types, with their fields and methods', async () => {
    const files = ENTRY_POINTS.map(({ name, file }, index) => {
      const lists = readFileSync(file.replace(/js$/, 'd.ts'), 'utf8').matchAll(/^export (type )?\{(.*?)\}/gm);
      const types = [...lists].flatMap(([, onlyTypes, list]) =>
        list
          .split(',')
          .flatMap((item) => (onlyTypes || /\btype /.test(item) ? /\w+(?=\s*$)/.exec(item) : [])),
      );
      expect(types, name).not.toEqual([]);
      const lines = types.map((type) => {
        const used = type === 'ReviseFunctions' ? `${type}<string>` : type;
        return `export type ${type} = None<Exclude<keyof Before.${used}, keyof Now.${used}>>;`;
      });
      const source = `import type * as Before from ${JSON.stringify(file)};
        import type * as Now from '${name}';
        type None<Lost extends never> = Lost;
        ${lines.join('\n')}`;
      return [`entry-${index}.ts`, source];
    });
    await compile(projectOn(today, Object.fromEntries(files)));
  });

  test('commands, arguments and flags', async () => {
    const [before, now] = [release1, today].map((build) => build.load('src/cli/program.js').program);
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

describe('a program written against release 1', () => {
  function programOn(build) {
    const cwd = projectOn(build);
    cpSync(join(import.meta.dirname, 'program'), cwd, { recursive: true });
    cpSync(join(release1.root, 'examples/library'), join(cwd, 'examples'), { recursive: true });
    return cwd;
  }

  test('compiles against release 1', async () => {
    await compile(programOn(release1));
  });

  test("compiles and runs against today's build", async () => {
    const cwd = programOn(today);
    await compile(cwd);
    expect((await node(cwd, 'dist/main.js')).stdout).toBe('All held.');
  });
});
