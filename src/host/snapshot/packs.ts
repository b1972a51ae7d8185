/**
 * The stored form of a snapshot. A pack is the gzip of chunks and folder listings, one after another. A listing says
 * in which pack each of its parts lies, so there is no index to keep or to lock. A snapshot's own pack ends with
 * the listing of its top folder, and that listing's length in four bytes.
 */
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { messageOf } from '../../core/errors.js';
import type { Store } from '../../core/store.js';
import type { Snapshot } from '../../core/workspace.js';
import { type Entry, type FileEntry, type FolderEntry, folderOf, hashOfChunks, linkTo } from './tree.js';

const CACHED_BYTES = 48 * 1024 * 1024;
const inflate = promisify(gunzip);

const count = z.int().min(0);
/** An object's hash, pack, offset and length. The pack is empty where it is that of the listing itself. */
const partSchema = z.tuple([z.string(), z.string(), count, count]);
const nameSchema = z.string().regex(/^(?!\.\.?$)[^/]+$/s);
const listingSchema = z.array(
  z.union([
    z.object({ name: nameSchema, mode: count, chunks: z.array(partSchema) }),
    z.object({ name: nameSchema, mode: count, folder: partSchema }),
    z.object({ name: nameSchema, link: z.string() }),
  ]),
);
export type Part = z.infer<typeof partSchema>;
export type Listing = z.infer<typeof listingSchema>;

export interface Place {
  pack: string;
  offset: number;
  length: number;
}

/** A snapshot's tree, and where each of its chunks and listings lies, by hash. */
export interface StoredTree {
  snapshot: Snapshot;
  top: FolderEntry;
  places: Map<string, Place>;
}

export class MissingObject extends Error {}

export class PackReader {
  private readonly packs = new LRUCache<string, Buffer>({
    maxSize: CACHED_BYTES,
    // One that is larger than the cache is still kept, alone.
    sizeCalculation: ({ length }) => Math.min(length + 1, CACHED_BYTES),
  });

  constructor(readonly store: Store) {}

  async bytesAt({ pack, offset, length }: Place): Promise<Buffer> {
    return (await this.pack(pack)).subarray(offset, offset + length);
  }

  async *chunksOf({ chunks }: FileEntry, { places }: StoredTree): AsyncGenerator<Buffer> {
    for (const hash of chunks) yield await this.bytesAt(places.get(hash)!);
  }

  async load(snapshot: Snapshot): Promise<StoredTree> {
    const places = new Map<string, Place>();
    const folder = async (place: Place, mode: number): Promise<FolderEntry> => {
      const entries = new Map<string, Entry>();
      const placed = (part: Part): Place => places.set(part[0], placeOf(part, place)).get(part[0])!;
      for (const item of await this.listingAt(place)) {
        if ('link' in item) entries.set(item.name, linkTo(item.link));
        else if ('folder' in item) entries.set(item.name, await folder(placed(item.folder), item.mode));
        else {
          const size = item.chunks.reduce((sum, part) => sum + placed(part).length, 0);
          const chunks = item.chunks.map(([hash]) => hash);
          entries.set(item.name, { kind: 'file', mode: item.mode, size, hash: hashOfChunks(chunks), chunks });
        }
      }
      return folderOf(mode, entries);
    };
    const top = await folder(await this.topOf(snapshot), 0);
    if (top.hash !== snapshot.root)
      throw new MissingObject(`The object ${snapshot.pack} does not hold the files ${snapshot.root}`);
    return { snapshot, top, places };
  }

  async has({ pack }: Snapshot): Promise<boolean> {
    return this.pack(pack).then(
      () => true,
      (error: unknown) => (error instanceof MissingObject ? false : Promise.reject(error)),
    );
  }

  /** Names each pack that a snapshot needs, but for those below the listings that earlier calls have `visited`. */
  async mark(snapshot: Snapshot, need: (pack: string) => unknown, visited: Set<string>): Promise<void> {
    const visit = async (place: Place): Promise<void> => {
      const key = `${place.pack} ${place.offset}`;
      if (visited.has(key)) return;
      need(place.pack);
      for (const item of await this.listingAt(place)) {
        if ('folder' in item) await visit(placeOf(item.folder, place));
        if ('chunks' in item) for (const part of item.chunks) need(placeOf(part, place).pack);
      }
      visited.add(key);
    };
    if (!visited.has(snapshot.pack)) await visit(await this.topOf(snapshot));
    visited.add(snapshot.pack);
  }

  private async topOf({ pack }: Snapshot): Promise<Place> {
    const bytes = await this.pack(pack);
    const length = bytes.readUInt32BE(bytes.length - 4);
    return { pack, offset: bytes.length - 4 - length, length };
  }

  private async listingAt(place: Place): Promise<Listing> {
    return listingSchema.parse(JSON.parse((await this.bytesAt(place)).toString()));
  }

  private async pack(sha256: string): Promise<Buffer> {
    const cached = this.packs.get(sha256);
    if (cached) return cached;
    const { location } = this.store;
    const stored = await this.store.get(sha256).catch((error: unknown) => {
      throw new Error(`The store ${location} cannot be read (${messageOf(error)})`);
    });
    if (!stored) {
      throw new MissingObject(
        `The object ${sha256} is missing from the store ${location}, or damaged. All workers must share one store; if they do, put the object back from a backup`,
      );
    }
    const bytes = await inflate(stored, { chunkSize: 1 << 18 });
    this.packs.set(sha256, bytes);
    return bytes;
  }
}

function placeOf([, pack, offset, length]: Part, listing: Place): Place {
  return { pack: pack || listing.pack, offset, length };
}
