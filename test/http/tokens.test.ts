import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { byToken, loadTokens } from '../../src/http/tokens.js';

const dir = mkdtempSync(join(tmpdir(), 'tokens-'));
afterAll(() => rmSync(dir, { recursive: true }));
const env = { SHOP: 'shop-token\n', TWIN: 'shop-token', FINANCE: 'finance-token', SPACED: 'a b' };
const load = (content, more = {}) => {
  writeFileSync(join(dir, 'tokens.yaml'), content);
  return loadTokens({ ...env, ...more }, join(dir, 'tokens.yaml'));
};
const whoHas = (tokens, token) =>
  byToken(
    tokens,
    'local',
  )(new Request('http://localhost/me', { headers: { authorization: `Bearer ${token}` } }));

const YAML = `- { name: shop, tokenEnv: SHOP, tenant: acme, can: [start, read] }
- { name: finance, tokenEnv: FINANCE, can: [approve] }
`;

test.each([
  ['YAML', YAML],
  ['YAML from Notepad', Buffer.from(`\ufeff${YAML.replaceAll('\n', '\r\n')}`, 'utf16le')],
])('a file in %s alone turns authentication on', async (_name, content) => {
  const tokens = await load(content);
  expect(whoHas(tokens, 'shop-token')).toEqual({ name: 'shop', tenant: 'acme', can: ['start', 'read'] });
  expect(whoHas(tokens, 'finance-token')).toEqual({ name: 'finance', can: ['approve'] });
  expect(whoHas(tokens, '')).toBeUndefined();
});

test('PERDURE_API_TOKEN can do everything beside them', async () => {
  const { can, tenant } = whoHas(await load(YAML, { PERDURE_API_TOKEN: 'root' }), 'root');
  expect([can, tenant]).toEqual([expect.arrayContaining(['admin', 'delete', 'start']), undefined]);
});

test.each([
  ['[]', 'names no caller'],
  ['', 'give a list'],
  ['- { name: a, tokenEnv: UNSET_secret, can: [read] }', ':1: [0].tokenEnv: this variable is not set'],
  ['- { name: a, tokenEnv: a-secret, can: [read] }', 'not the token itself'],
  ['- { name: a, token: secret, can: [read] }', 'did you mean "tokenEnv"'],
  ['- { name: a, tokenEnv: SPACED, can: [read] }', 'without spaces'],
  ['- { name: a, tokenEnv: SHOP, can: [admin] }', 'use one of start, read'],
  ['- { name: a, tokenEnv: SHOP, tennant: acme, can: [read] }', 'did you mean "tenant"'],
  ['- name: a\n  tokenEnv: SHOP\n  tenant:\n  can: [read]', ':3: [0].tenant: is blank'],
  [`${YAML}- { name: twin, tokenEnv: TWIN, can: [read] }`, ':3: [2].tokenEnv: shop has the same token'],
])('%j is refused, and no secret is quoted', async (content, cause) => {
  const { message } = await load(content).catch((error) => error);
  expect(message).toContain(cause);
  expect(message).not.toMatch(/secret|shop-token/);
});
