/** Holds what is too large for a history, under the SHA-256 of its bytes. An object never changes. */
export interface Store {
  readonly location: string;
  /** Resolves with the hash once the object would outlast a crash. */
  put(data: Uint8Array): Promise<string>;
  /** Undefined where the object is missing or damaged. */
  get(sha256: string): Promise<Uint8Array | undefined>;
  /** Whether the object is there, without reading it. */
  has(sha256: string): Promise<boolean>;
}

/** Tenants share no object, so that one can be deleted whole. */
export interface TenantStores {
  readonly location: string;
  of(tenant: string | undefined): Store;
}

export function isS3(location: string): boolean {
  return location.startsWith('s3://');
}
