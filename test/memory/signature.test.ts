import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { memorable, scrub } from '../../src/core/memory/scrub.js';
import { normaliseError, signatureOf } from '../../src/core/memory/signature.js';
import { clip } from '../../src/core/text.js';

const SEEDED = { seed: 7, numRuns: 150 };
const int = (min, max) => fc.integer({ min, max });
const date = fc.date({ min: new Date('2001-01-01'), max: new Date('2090-01-01'), noInvalidDate: true });
const word = fc.stringMatching(/^[a-z][a-z0-9_-]{0,10}$/);
const folder = fc.array(word, { minLength: 1, maxLength: 4 });
const file = fc.tuple(folder, fc.constantFrom('ts', 'py', 'txt', 'json'));

const VARYING = {
  time: fc.oneof(
    date.map((d) => d.toISOString()),
    date.map((d) => d.toUTCString()),
    date.map((d) => d.toISOString().slice(0, 19).replace('T', ' ')),
    date.map((d) => d.toISOString().slice(11, 19)),
  ),
  duration: fc.oneof(
    fc
      .tuple(int(0, 99_999), fc.constantFrom('ms', ' ms', 's', ' seconds', ' minutes'))
      .map((p) => p.join('')),
    fc.tuple(int(0, 99), int(0, 999)).map(([a, b]) => `${a}.${b}s`),
    fc.tuple(int(1, 59), int(0, 59)).map(([a, b]) => `${a}m${b}s`),
  ),
  id: fc.oneof(
    fc.uuid(),
    int(1, 2 ** 31 - 1).map(String),
    fc.stringMatching(/^[0-9a-f]{30}$/).map((hex) => `a1${hex}`),
    fc.stringMatching(/^[A-Za-z0-9]{20}$/).map((tail) => `req_7${tail}`),
  ),
  path: fc.oneof(
    folder.map((parts) => `/${parts.join('/')}`),
    fc.tuple(fc.uuid(), date).map(([id, d]) => `/tmp/${id}/${d.toISOString().slice(0, 10)}.log`),
    folder.map((parts) => `./${parts.join('/')}`),
    folder.map((parts) => `C:\\${parts.join('\\')}`),
    file.map(([parts, type]) => `${parts.join('/')}.${type}`),
  ),
  host: fc.oneof(fc.ipV4(), fc.constantFrom('localhost', 'db.example.com', '[::1]')),
  port: int(10, 65_535),
  line: int(1, 5000),
};
const varying = fc.record(VARYING);
const ERRORS = [
  (v) => `[${v.time}] request failed after ${v.duration}.`,
  (v) => `connect ECONNREFUSED ${v.host}:${v.port}`,
  (v) => `connect ETIMEDOUT ${v.host}:${v.port}`,
  (v) => `port ${v.port} is in use`,
  (v) => `ENOENT: no such file or directory, open '${v.path}'`,
  (v) => `EACCES: permission denied, open '${v.path}'`,
  (v) => `SyntaxError at ${v.path}:${v.line}:${v.port}`,
  (v) => `File "${v.path}", line ${v.line}\nKeyError: 'name'`,
  (v) => `File "${v.path}", line ${v.line}\nKeyError: 'size'`,
  (v) => `order ${v.id} not found`,
  (v) => `order ${v.id} is already paid`,
  (v) => `HTTP 404 from http://${v.host}:${v.port}/items/${v.id} (id: ${v.id})`,
  (v) => `HTTP 500 from http://${v.host}:${v.port}/items/${v.id} (id: ${v.id})`,
  (v) => `unknown unit km/h at ${v.time}`,
  (v) => `unknown unit km/s at ${v.time}`,
  (v) => JSON.stringify({ stdout: `ran in ${v.duration}\n`, stderr: `${v.path}: failed\n`, returncode: 1 }),
  (v) => JSON.stringify({ stdout: `ran in ${v.duration}\n`, stderr: `${v.path}: failed\n`, returncode: 2 }),
];

describe('signatures', () => {
  test('errors share one exactly when they differ only in time, duration, id, path or port', () => {
    fc.assert(
      fc.property(varying, varying, (a, b) => {
        const normal = (values) => ERRORS.map((error) => normaliseError(error(values)));
        expect(normal(a)).toEqual(normal(b));
        expect(new Set(ERRORS.map((error) => signatureOf('t', error(a)))).size).toBe(ERRORS.length);
      }),
      SEEDED,
    );
  });

  test('any other word changes it', () => {
    const name = fc.stringMatching(/^[A-Za-z]{1,8}$/);
    fc.assert(
      fc.property(name, name, varying, (a, b, v) => {
        const of = (option) => signatureOf('t', `${v.time} unknown option '${option}' in ${v.path}`);
        expect(of(a) === of(b)).toBe(a === b);
      }),
      SEEDED,
    );
  });

  test.each([
    ['cat: notes: No such file or directory', 'cat: plans: No such file or directory'],
    ["ENOENT, open '/My Files/a b'", "ENOENT, open 'c'"],
    ['getaddrinfo ENOTFOUND a.example.com', 'getaddrinfo ENOTFOUND db'],
    ['connect ECONNREFUSED ::1:5432', 'connect ECONNREFUSED 127.0.0.1:80'],
    ['failed to connect to db:5432', 'failed to connect to 10.0.0.2:80'],
    ['died Fri Dec 25 08:26:39 UTC 2026', 'died 12/25/2026 8:01 PM'],
    ['request deadbeef failed', 'request 9f8e7d6c failed'],
    ['listen EADDRINUSE :::3000', 'listen EADDRINUSE :::80'],
    ['<Job object at 0x7f3a2c1b9d60>', '<Job object at 0x10a4e2f10>'],
    ['a.ts(3,14): error TS2345', 'src/b.ts(120,1): error TS2345'],
    ['\u001b[31mfailed\u001b[0m\r\n', 'failed'],
    ['cannot mail ann@example.com.', 'cannot mail bo@example.org.'],
    ['{"requestId":"abc","elapsed_ms":12}', '{"requestId":"xyz9","elapsed_ms":907}'],
  ])('%j is %j', (a, b) => expect(normaliseError(a)).toBe(normaliseError(b)));

  test.each([
    ['unknown unit Mb', 'unknown unit MB'],
    ['unknown unit kg/m/s', 'unknown unit kg/m/h'],
    ['cannot convert 5 m', 'cannot convert 5 s'],
    ['unknown timezone Europe/Pariss', 'unknown timezone Mars/Base'],
    ['error TS2345', 'error TS2322'],
    ['error code 23505', 'error code 23503'],
    ['expected float32', 'expected float64'],
    ['expected 2 arguments', 'expected 3 arguments'],
    ['res.json is not a function', 'res.csv is not a function'],
    ["Cannot find module 'left'", "Cannot find module 'right'"],
    ['status 404', 'status 500'],
    ['unexpected </div>', 'unexpected </span>'],
    ['unexpected character "/"', 'unexpected character "\\"'],
  ])('%j is not %j', (a, b) => expect(signatureOf('t', a)).not.toBe(signatureOf('t', b)));

  test('a clipped error keeps its signature wherever the cut fell', () => {
    const output = (ms) =>
      clip(JSON.stringify({ stdout: `ok in ${ms}ms\n`.repeat(6000), returncode: 1 }), 32_000);
    expect(signatureOf('t', output(5))).toBe(signatureOf('t', output(12_345)));
  });

  test('stored signatures stay valid', () => {
    const values = {
      time: '10:00:00',
      duration: '3s',
      id: '12',
      path: '/a',
      host: '10.0.0.1',
      port: 80,
      line: 1,
    };
    expect(ERRORS.map((error) => signatureOf('tool', error(values))).join(' ')).toMatchInlineSnapshot(
      `"mf306a838 ma48c3d60 m50eabc13 ma10f7c04 m43316fd1 m212cb66c m5cb8f0ca mc84bce9e mcd1e9858 m376226eb m004e479c me76ee869 mb05d007a m38fb0608 m83f35b01 m57bad078 m98a5d85d"`,
    );
    expect(signatureOf('a', 'failed')).not.toBe(signatureOf('b', 'failed'));
  });
});

describe('scrubbing', () => {
  // Built from parts so that secret scanners leave this file alone.
  const value = 'Zx9'.repeat(10);
  test.each([
    ...['sk-', 'sk-ant-api03-', 'ghp_', 'xoxb-', 'AIza', 'hf_'].map((prefix) => `bad key ${prefix}${value}`),
    `eyJ${value}.${value}.${value}`,
    `Authorization: Bearer ${value}`,
    `{"authorization":"Basic ${value}"}`,
    `sent bearer ${value}`,
    `postgres://app:p@${value}@db/app`,
    `https://example.com/?q=1&key=${value}`,
    `OPENAI_API_KEY=${value} node x`,
    `AWS_SECRET_ACCESS_KEY = ${value}`,
    `{"password": "two ${value}"}`,
    JSON.stringify({ body: JSON.stringify({ accessToken: `two ${value}` }) }),
    `login --password ${value}`,
    `curl -u app:${value} x`,
    `Cookie: a=1; sid=${value}`,
    `-----BEGIN RSA PRIVATE ${'KEY'}-----\n${value}\n`,
  ])('%s', (text) => {
    const clean = scrub(text);
    expect(clean).not.toContain('Zx9');
    expect(clean).toContain('[secret]');
    expect(scrub(clean)).toBe(clean);
  });

  test.each([
    'max_tokens: 500',
    'Unexpected token: }',
    'password: Invalid input',
    'a bearer token is needed',
    'task-runner-for-the-night-shift',
    'http://localhost:8080/a@b',
  ])('leaves %j', (text) => expect(scrub(text)).toBe(text));

  test('JSON stays JSON', () => {
    expect(JSON.parse(scrub('{"token":"a\\"b","apiKey":"c","n":1}'))).toEqual({
      token: '[secret]',
      apiKey: '[secret]',
      n: 1,
    });
  });

  test('exact values go in every spelling, and before the text is cut', () => {
    const secret = 'open "se/same"';
    const text = `${secret} ${JSON.stringify(secret)} ${encodeURIComponent(secret)}`;
    expect(scrub(text, [secret, ''])).toBe('[secret] "[secret]" [secret]');
    expect(memorable(`it is\n${secret}`, 12, [secret])).toBe('it is [secr…');
  });
});
