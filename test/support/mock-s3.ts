import { createHash } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { loopback } from './proxy.js';

/** Answers as S3 does when it refuses a request. */
export const refuse = (response, status, code, headers = {}) =>
  response.writeHead(status, headers).end(`<Error><Code>${code}</Code><Message>No.</Message></Error>`);

/**
 * A stand-in for S3 with the one bucket `files`, which like a bucket with Object Lock takes no write without a checksum.
 * `intercept` sees each request first, and returns something if it has answered. `clock` stamps what is written.
 */
export async function mockS3(
  intercept = (_request, _response): unknown => false,
  { clock = () => 0, pageSize = 2 } = {},
) {
  const objects = new Map();
  const times = new Map();
  const timeOf = (key) => new Date(times.get(key) ?? 0);
  const requests = [];
  const { url, at } = await loopback(async (incoming, response) => {
    const { method, headers } = incoming;
    const { pathname, searchParams } = new URL(incoming.url, url);
    const [, bucket, key] = /^\/([^/]*)\/?(.*)/.exec(decodeURIComponent(pathname));
    const [, keyId, region] = /Credential=([^/]*)\/\d+\/([^/]*)/.exec(headers.authorization) ?? [];
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    requests.push({ method, key, keyId, region });
    if (await intercept(requests.at(-1), response)) return;
    if (bucket !== 'files') refuse(response, 404, 'NoSuchBucket');
    else if (method === 'PUT') {
      if (headers['content-md5'] !== createHash('md5').update(body).digest('base64'))
        return void refuse(response, 400, 'InvalidRequest');
      objects.set(key, body);
      times.set(key, clock());
      response.end();
    } else if (method === 'DELETE') {
      objects.delete(key);
      response.writeHead(204).end();
    } else if (!key) response.end(listing(objects, searchParams, timeOf, pageSize));
    else if (!objects.has(key)) refuse(response, 404, 'NoSuchKey');
    else response.writeHead(200, { 'last-modified': timeOf(key).toUTCString() }).end(objects.get(key));
  });
  const env = { AWS_ENDPOINT_URL: url, AWS_ACCESS_KEY_ID: 'fixed', AWS_SECRET_ACCESS_KEY: 'secret' };
  return { url, at, env, objects, requests };
}

function listing(objects, query, timeOf, pageSize) {
  const keys = [...objects.keys()].filter(
    (key) => key.startsWith(query.get('prefix')) && key > (query.get('continuation-token') ?? ''),
  );
  const page = keys.toSorted((a, b) => (a < b ? -1 : 1)).slice(0, pageSize);
  const contents = page.map(
    (key) =>
      `<Contents><Key>${key}</Key><Size>${objects.get(key).length}</Size><LastModified>${timeOf(key).toISOString()}</LastModified></Contents>`,
  );
  const more = keys.length > pageSize ? `<NextContinuationToken>${page.at(-1)}</NextContinuationToken>` : '';
  return `<ListBucketResult><IsTruncated>${keys.length > pageSize}</IsTruncated>${more}${contents.join('')}</ListBucketResult>`;
}
