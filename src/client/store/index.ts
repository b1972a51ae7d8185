import { existsSync } from 'node:fs';
import type { Client } from '@temporalio/client';
import type { PayloadCodec } from '@temporalio/common';
import proto from '@temporalio/proto';
import type { Env } from '../../core/agent-file.js';
import { messageOf } from '../../core/errors.js';
import type { Setup } from '../../core/steps.js';
import { isS3, type Store, type TenantStores } from '../../core/store.js';
import { sha256Of } from '../../host/files.js';
import { homeStore } from '../../host/paths.js';
import { decryptObject } from '../encryption.js';
import type { Server } from '../server.js';
import type { Bucket, Listed } from './bucket.js';
import { FolderBucket } from './folder.js';

const { Payload } = proto.temporal.api.common.v1;
export const ENCRYPTED = '.encrypted';

interface Source {
  temporal: Client;
  server: Pick<Server, 'dataConverter' | 'env'>;
}

/** The stores of one namespace at one location: one for each tenant, and one for runs that have none. */
export class Stores implements TenantStores {
  private opened: Promise<{ bucket: Bucket; prefix: string }> | undefined;
  private readonly codec: PayloadCodec | undefined;

  constructor(
    readonly location: string,
    private readonly source: Source,
    private readonly env: Env = source.server.env ?? process.env,
  ) {
    // What encrypts a server's histories encrypts the store too.
    this.codec = source.server.dataConverter?.payloadCodecs?.[0];
  }

  of(tenant: string | undefined): Store {
    const { location } = this;
    return {
      location,
      put: (data) => this.put(tenant, data),
      get: (sha256) => this.get(tenant, sha256),
      has: (sha256) => this.has(tenant, sha256),
    };
  }

  /** Every tenant's objects, or one's, with what a crash left half written. */
  async *list(only?: { tenant: string | undefined }): AsyncIterable<Listed & { name: string }> {
    const { bucket, prefix } = await this.open();
    for await (const listed of bucket.list(prefix + (only ? folderOf(only.tenant) : '')))
      yield { ...listed, name: listed.key.slice(prefix.length).replace(ENCRYPTED, '') };
  }

  /** Spares an object that has been written since that time, as it is when a new run has the same files. */
  async remove({ key }: Listed, unlessSince: number = Infinity): Promise<boolean> {
    const { bucket } = await this.open();
    if (((await bucket.writtenAt(key)) ?? Infinity) >= unlessSince) return false;
    await bucket.remove(key);
    return true;
  }

  /** It writes even an object that is there already, which mends a damaged one and renews its key and its age. */
  private async put(tenant: string | undefined, data: Uint8Array): Promise<string> {
    const sha256 = sha256Of(data);
    const [sealed] = (await this.codec?.encode([{ data }])) ?? [];
    try {
      const { bucket, prefix } = await this.open();
      const key = prefix + objectName(tenant, sha256);
      await (sealed
        ? bucket.write(key + ENCRYPTED, Payload.encode(sealed).finish())
        : bucket.write(key, data));
    } catch (error) {
      throw new Error(
        `The store ${this.location} cannot be written (${messageOf(error)}); see that it can be reached and has room`,
      );
    }
    return sha256;
  }

  private async get(tenant: string | undefined, sha256: string): Promise<Uint8Array | undefined> {
    const { bucket, prefix } = await this.open();
    const key = prefix + objectName(tenant, sha256);
    const sealed = this.codec && (await bucket.read(key + ENCRYPTED));
    const data = sealed ? await decryptObject(this.codec, sealed) : await bucket.read(key);
    return data && sha256Of(data) === sha256 ? data : undefined;
  }

  private async has(tenant: string | undefined, sha256: string): Promise<boolean> {
    const { bucket, prefix } = await this.open();
    const key = prefix + objectName(tenant, sha256);
    for (const one of this.codec ? [key + ENCRYPTED, key] : [key])
      if ((await bucket.writtenAt(one)) !== undefined) return true;
    return false;
  }

  /** A namespace's id differs between clusters, so `gc` on one never sees the objects of another. */
  open(): Promise<{ bucket: Bucket; prefix: string }> {
    const { location, env } = this;
    const { workflowService, options } = this.source.temporal;
    const open = async (): Promise<{ bucket: Bucket; prefix: string }> => ({
      bucket: isS3(location)
        ? new (await import('./s3.js')).S3Bucket(location, env)
        : new FolderBucket(location),
      prefix: `${(await workflowService.describeNamespace({ namespace: options.namespace })).namespaceInfo!.id}/`,
    });
    return (this.opened ??= open().catch((error: unknown) => {
      this.opened = undefined;
      throw error;
    }));
  }
}

/** The stores that a run used. A folder that is not here may have come along with a home that was moved or restored. */
export function recordedStores(source: Source, { store }: Pick<Setup, 'store'> = {}): Stores | undefined {
  if (!store) return undefined;
  const inHome = homeStore(source.server.env ?? process.env);
  const moved = !isS3(store) && !existsSync(store) && existsSync(inHome);
  return new Stores(moved ? inHome : store, source);
}

/** Where an object lies within its namespace. */
export function objectName(tenant: string | undefined, sha256: string): string {
  if (!/^[0-9a-f]{64}$/.test(sha256)) throw new Error('An object is named by its SHA-256');
  return `${folderOf(tenant)}${sha256.slice(0, 2)}/${sha256}`;
}

/** A tenant's name may be any text, and may itself be private. */
export function folderOf(tenant: string | undefined): string {
  return tenant === undefined ? 'default/' : `${sha256Of(Buffer.from(tenant)).slice(0, 32)}/`;
}
