import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import type { Store } from '../../core/store.js';
import type { Listing, Part, Place, StoredTree } from './packs.js';
import type { ChunkSink, Scanner } from './scan.js';
import { CHUNK_BYTES, differences, type Entry, type FolderEntry } from './tree.js';

const deflate = promisify(gzip);
const PACK_BYTES = { least: 1024 * 1024, most: CHUNK_BYTES };
/** Past this many packs with so little of a tree in them, their files are stored again in one, to keep a cold restore quick. */
const SPARSE = { packs: 100, bytes: 256 * 1024 };
const UPLOADS_AT_ONCE = 3;

interface SaveOptions {
  /** What the folder held when it was last stored. Only what is new beside it gets stored. */
  parent?: StoredTree;
  /** The one path that may differ from the scanner's last look, which found `parent`. */
  only?: string;
  maxBytes?: number;
  signal?: AbortSignal;
}

/** Scans a folder and stores what is new. The result takes over the `places` of `parent`, which must not be used again. */
export async function save(scanner: Scanner, store: Store, options: SaveOptions = {}): Promise<StoredTree> {
  const { parent, maxBytes, signal } = options;
  const gathered = parent && withoutSparsePacks(parent);
  const writer = new PackWriter(store, gathered ?? parent?.places ?? new Map());
  const top = await scanner.scan({
    sink: writer,
    stored: gathered ? undefined : parent?.top.hash,
    only: gathered ? undefined : options.only,
    maxBytes,
    signal,
  });
  if (top.hash === parent?.top.hash && !gathered) return parent;
  const pack = await writer.finish(top);
  const { places } = writer;
  if (parent) forgetUnused(places, parent.top, top);
  return { snapshot: { root: top.hash, pack }, top, places };
}

class PackWriter implements ChunkSink {
  private readonly added = new Map<string, Place>();
  private open: { parts: Buffer[]; places: Place[]; bytes: number } = { parts: [], places: [], bytes: 0 };
  private readonly uploads: Promise<unknown>[] = [];

  constructor(
    private readonly store: Store,
    readonly places: Map<string, Place>,
  ) {}

  has(hash: string): boolean {
    return this.places.has(hash) || this.added.has(hash);
  }

  async add(hash: string, bytes: Buffer): Promise<void> {
    this.added.set(hash, this.append(bytes));
    // Where a pack ends depends on its last hash, so runs on nearly the same files share nearly all of their packs.
    if (this.open.bytes < (hash < '04' ? PACK_BYTES.least : PACK_BYTES.most)) return;
    const upload = this.close();
    // A later wait reports its failure, unless the scan fails first.
    upload.catch(() => {});
    if (this.uploads.push(upload) >= UPLOADS_AT_ONCE) await this.uploads.shift();
  }

  /** Stores the listings, after all that they name, and gives the pack that holds them. */
  async finish(top: FolderEntry): Promise<string> {
    if (this.open.bytes >= PACK_BYTES.least) this.uploads.push(this.close());
    await Promise.all(this.uploads);
    const length = Buffer.alloc(4);
    length.writeUInt32BE(this.appendListing(top).length);
    this.append(length);
    const pack = await this.close();
    for (const [hash, place] of this.added) this.places.set(hash, place);
    return pack;
  }

  private appendListing({ entries }: FolderEntry): Place {
    const listing: Listing = [...entries].map(([name, entry]) => {
      if (entry.kind === 'link') return { name, link: entry.target };
      const { mode } = entry;
      if (entry.kind === 'file') return { name, mode, chunks: entry.chunks.map((hash) => this.partOf(hash)) };
      if (!this.has(entry.hash)) this.added.set(entry.hash, this.appendListing(entry));
      return { name, mode, folder: this.partOf(entry.hash) };
    });
    return this.append(Buffer.from(JSON.stringify(listing)));
  }

  private partOf(hash: string): Part {
    const { pack, offset, length } = this.added.get(hash) ?? this.places.get(hash)!;
    return [hash, pack, offset, length];
  }

  private append(bytes: Buffer): Place {
    const place = { pack: '', offset: this.open.bytes, length: bytes.length };
    this.open.parts.push(bytes);
    this.open.places.push(place);
    this.open.bytes += bytes.length;
    return place;
  }

  private async close(): Promise<string> {
    const { parts, places } = this.open;
    this.open = { parts: [], places: [], bytes: 0 };
    const whole = parts.length === 1 ? parts[0]! : Buffer.concat(parts);
    const chunkSize = Math.min(whole.length + 64, 1 << 20);
    const pack = await this.store.put(await deflate(whole, { level: 1, chunkSize }));
    for (const place of places) place.pack = pack;
    return pack;
  }
}

/** The places worth keeping, if the tree lies in too many sparse packs. Listings name places, so none of them is kept. */
function withoutSparsePacks({ top, places }: StoredTree): Map<string, Place> | undefined {
  const used = new Map<string, number>();
  for (const { pack, length } of places.values()) used.set(pack, (used.get(pack) ?? 0) + length);
  const sparse = new Set([...used].flatMap(([pack, bytes]) => (bytes < SPARSE.bytes ? pack : [])));
  if (sparse.size <= SPARSE.packs) return undefined;
  const kept = new Map([...places].filter(([, { pack }]) => !sparse.has(pack)));
  visit(top, (entry) => entry.kind === 'folder' && kept.delete(entry.hash));
  return kept;
}

/** `gc` may free what no recorded snapshot holds, so the next snapshot may build only on what this one does. */
function forgetUnused(places: Map<string, Place>, before: FolderEntry, after: FolderEntry): void {
  const replaced = [before, ...[...differences(before, after)].map((one) => one.before)];
  const gone = new Set(
    replaced.flatMap((entry) => (entry?.kind === 'file' ? entry.chunks : (entry?.hash ?? []))),
  );
  visit(after, (entry) => {
    gone.delete(entry.hash);
    if (entry.kind === 'file' && entry.chunks.length > 1) for (const hash of entry.chunks) gone.delete(hash);
  });
  for (const hash of gone) places.delete(hash);
}

function visit(entry: Entry, see: (entry: Entry) => unknown): void {
  see(entry);
  if (entry.kind === 'folder') for (const child of entry.entries.values()) visit(child, see);
}
