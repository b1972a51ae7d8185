import { setTimeout as sleep } from 'node:timers/promises';
import { AwsV4Signer } from 'aws4fetch';
import { DomUtils, parseDocument } from 'htmlparser2';
import type { Env } from '../../core/agent-file.js';
import { messageOf, UsageError } from '../../core/errors.js';
import { oneLine } from '../../core/text.js';
import { proxyFetch } from '../../host/proxy.js';
import type { Bucket, Listed } from './bucket.js';

const TRIES = 3;
const TIMEOUT_MS = 120_000;
/** S3 cuts its times to whole seconds. */
const ROUNDING_MS = 1000;

type Xml = Parameters<typeof DomUtils.getElementsByTagName>[1];
interface Answer {
  headers: Headers;
  body: Buffer;
}

/** S3, or a service that speaks it, at `s3://bucket/prefix`. No object is large enough to need a multipart upload. */
export class S3Bucket implements Bucket {
  private readonly url: string;
  private readonly prefix: string;
  private readonly credentials: {
    accessKeyId: string;
    secretAccessKey: string;
    sessionToken?: string;
    region: string;
  };

  constructor(
    location: string,
    private readonly env: Env,
  ) {
    const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
    if (!accessKeyId || !secretAccessKey)
      throw new UsageError(
        `The store ${location} needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; set both`,
      );
    const region = env.AWS_REGION ?? env.AWS_DEFAULT_REGION ?? 'us-east-1';
    this.credentials = { accessKeyId, secretAccessKey, sessionToken: env.AWS_SESSION_TOKEN, region };
    const [bucket, ...folders] = location.slice('s3://'.length).split('/').filter(Boolean);
    const endpoint = env.AWS_ENDPOINT_URL_S3 ?? env.AWS_ENDPOINT_URL ?? `https://s3.${region}.amazonaws.com`;
    this.url = `${endpoint.replace(/\/$/, '')}/${bucket}`;
    this.prefix = folders.map((folder) => `${folder}/`).join('');
  }

  async read(key: string): Promise<Uint8Array | undefined> {
    return (await this.send('GET', this.urlOf(key)))?.body;
  }

  async write(key: string, data: Uint8Array): Promise<void> {
    await this.send('PUT', this.urlOf(key), data);
  }

  async *list(prefix: string): AsyncIterable<Listed> {
    const query = new URLSearchParams({ 'list-type': '2', prefix: this.prefix + prefix });
    for (;;) {
      const page = xmlOf((await this.send('GET', `${this.url}?${query.toString()}`))!.body);
      for (const object of DomUtils.getElementsByTagName('Contents', page)) {
        yield {
          key: textOf('Key', object).slice(this.prefix.length),
          bytes: Number(textOf('Size', object)),
          writtenAt: Date.parse(textOf('LastModified', object)) + ROUNDING_MS,
        };
      }
      if (textOf('IsTruncated', page) !== 'true') return;
      query.set('continuation-token', textOf('NextContinuationToken', page));
    }
  }

  async writtenAt(key: string): Promise<number | undefined> {
    const answer = await this.send('HEAD', this.urlOf(key));
    return answer && Date.parse(answer.headers.get('last-modified')!) + ROUNDING_MS;
  }

  async remove(key: string): Promise<void> {
    await this.send('DELETE', this.urlOf(key));
  }

  private urlOf(key: string): string {
    return `${this.url}/${(this.prefix + key).split('/').map(encodeURIComponent).join('/')}`;
  }

  /** Undefined where there is no such object. */
  private async send(method: string, url: string, data?: Uint8Array): Promise<Answer | undefined> {
    for (let tries = 1; ; tries++) {
      let fault: string;
      let transient = true;
      try {
        const signed = await new AwsV4Signer({ ...this.credentials, service: 's3', method, url }).sign();
        const response = await proxyFetch(this.env, signed.url, {
          method,
          headers: Object.fromEntries(signed.headers),
          body: data,
          signal: AbortSignal.timeout(TIMEOUT_MS),
        });
        const body = Buffer.from(await response.arrayBuffer());
        if (response.ok) return { headers: response.headers, body };
        const error = xmlOf(body);
        const code = textOf('Code', error);
        if (response.status === 404 && (method === 'HEAD' || code === 'NoSuchKey')) return undefined;
        fault = oneLine(`answers ${response.status} ${code} ${textOf('Message', error)}`, 300);
        transient = response.status >= 500 || response.status === 429;
      } catch (error) {
        fault = `does not answer: ${messageOf((error as Error).cause ?? error)}`;
      }
      if (!transient || tries === TRIES) throw new Error(`${this.url} ${fault}`);
      await sleep(200 * tries);
    }
  }
}

function xmlOf(body: Buffer): Xml {
  return parseDocument(body.toString(), { xmlMode: true });
}

function textOf(tag: string, within: Xml): string {
  return DomUtils.textContent(DomUtils.getElementsByTagName(tag, within, true, 1));
}
