import { randomUUID } from 'node:crypto';
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { PayloadCodec } from '@temporalio/common';
import proto from '@temporalio/proto';
import { messageOf } from '../core/errors.js';
import type { Store } from '../core/store.js';
import { sha256Of } from '../host/files.js';
import type { Server } from './server.js';

const { Payload } = proto.temporal.api.common.v1;
const ENCRYPTED = '.encrypted';

/** What encrypts a server's histories encrypts the store too. */
export function openStore(location: string, { dataConverter }: Pick<Server, 'dataConverter'>): Store {
  return new FolderStore(location, dataConverter?.payloadCodecs?.[0]);
}

class FolderStore implements Store {
  constructor(
    readonly location: string,
    private readonly codec: PayloadCodec | undefined,
  ) {}

  /** It writes even an object that is there already, which mends a damaged one and renews its key. */
  async put(data: Uint8Array): Promise<string> {
    const sha256 = sha256Of(data);
    const [sealed] = (await this.codec?.encode([{ data }])) ?? [];
    const path = this.pathOf(sha256) + (sealed ? ENCRYPTED : '');
    const draft = `${path}.${randomUUID()}.tmp`;
    try {
      await mkdir(dirname(path), { recursive: true, mode: 0o700 });
      await writeFile(draft, sealed ? Payload.encode(sealed).finish() : data, { flush: true });
      await rename(draft, path);
    } catch (error) {
      await rm(draft, { force: true }).catch(() => {});
      throw new Error(
        `The store ${this.location} cannot be written (${messageOf(error)}); make room there, or set the agent's store to another folder`,
      );
    }
    return sha256;
  }

  async get(sha256: string): Promise<Uint8Array | undefined> {
    const path = this.pathOf(sha256);
    const data = (await this.unsealed(path + ENCRYPTED)) ?? (await readIfThere(path));
    return data && sha256Of(data) === sha256 ? data : undefined;
  }

  private async unsealed(path: string): Promise<Uint8Array | undefined> {
    const sealed = this.codec && (await readIfThere(path));
    return (sealed && (await this.codec.decode([Payload.decode(sealed)]))[0]?.data) ?? undefined;
  }

  private pathOf(sha256: string): string {
    if (!/^[0-9a-f]{64}$/.test(sha256)) throw new Error('An object is named by its SHA-256');
    return join(this.location, 'blobs', sha256.slice(0, 2), sha256);
  }
}

function readIfThere(path: string): Promise<Buffer | undefined> {
  return readFile(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
    return undefined;
  });
}
