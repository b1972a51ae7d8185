import { LRUCache } from 'lru-cache';
import { type Attachment, attachmentsIn, describePicture } from '../../src/core/attachments.js';
import { messageOf } from '../../src/core/errors.js';
import {
  type Completion,
  ModelError,
  type ModelRequest,
  type PictureComplaint,
} from '../../src/core/model.js';
import { shownIn, withDescriptions } from '../../src/core/shown-pictures.js';
import type { Store } from '../../src/core/store.js';

const TAKES_NONE =
  'This model is not known to take pictures, so it got descriptions. If it does take them, set model.images to true.';
const NO_ROOM =
  "Some new pictures did not fit in one request or in the model's window, so it got their descriptions.";

export type Send = (request: ModelRequest) => Promise<Completion>;

/** Loads the pictures that a request shows. One that is lost or refused goes as a description, and never blocks a run. */
export class PictureLoader {
  /** Why a model refused a picture. The picture stays in its conversation, and would be refused at every turn. */
  private readonly refused = new LRUCache<string, string>({ max: 10_000 });

  async complete(model: string, request: ModelRequest, store: Store, send: Send): Promise<Completion> {
    const { messages, picturesFrom } = request;
    if (attachmentsIn(messages).length === 0) return send(request);
    const shown = shownIn(messages, picturesFrom);
    const unseen = attachmentsIn(
      messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1),
    );
    const keyOf = ({ sha256 }: Attachment): string => `${model} ${sha256}`;

    const pictures = new Map<string, string>();
    const faults = new Map<string, string>();
    for (const picture of shown) {
      const refusal = this.refused.get(keyOf(picture));
      const loaded = refusal ? { fault: refusal } : await this.load(picture, store);
      if ('fault' in loaded) faults.set(picture.sha256, loaded.fault);
      else pictures.set(picture.sha256, loaded.base64);
    }

    const blamed: Attachment[] = [];
    for (;;) {
      const described = { picturesFrom, lostPictures: faults.size > 0 ? [...faults.keys()] : undefined };
      try {
        const completion = await send({
          ...request,
          messages: withDescriptions(messages, described),
          pictures,
        });
        for (const picture of blamed) this.refused.set(keyOf(picture), faults.get(picture.sha256));
        const warnings = [
          ...(completion.warnings ?? []),
          ...(unseen.length > shown.length ? [picturesFrom === undefined ? TAKES_NONE : NO_ROOM] : []),
          ...new Set(shown.flatMap((picture) => warningOf(picture, faults.get(picture.sha256)))),
        ];
        const dialect = { ...completion.dialect, ...described };
        return { ...completion, dialect, ...(warnings.length > 0 && { warnings }) };
      } catch (error) {
        if (!(error instanceof ModelError && error.details.aboutPictures && pictures.size > 0)) throw error;
        // Servers do not say which picture they mean. The older ones were taken before, so the new ones go first.
        const isSent = ({ sha256 }: Attachment): boolean => pictures.has(sha256);
        const suspects = (unseen.some(isSent) ? unseen : shown).filter(isSent);
        for (const picture of culprits(suspects, error.details.aboutPictures)) {
          pictures.delete(picture.sha256);
          faults.set(picture.sha256, error.message);
          blamed.push(picture);
        }
      }
    }
  }

  private async load({ sha256 }: Attachment, store: Store): Promise<{ base64: string } | { fault: string }> {
    const { location } = store;
    try {
      const data = await store.get(sha256);
      if (data) return { base64: Buffer.from(data).toString('base64') };
      return { fault: `It is missing from the store ${location}, which all workers must share.` };
    } catch (error) {
      return { fault: `It cannot be read from the store ${location}: ${messageOf(error)}` };
    }
  }
}

/** A complaint about size is laid to the largest picture alone. If another is too large as well, it comes again. */
function culprits(suspects: Attachment[], complaint: PictureComplaint): Attachment[] {
  if (complaint === 'other') return suspects;
  const sizeOf = ({ bytes, width, height }: Attachment): number =>
    complaint === 'bytes' ? bytes : Math.max(width, height);
  return suspects.toSorted((a, b) => sizeOf(b) - sizeOf(a)).slice(0, 1);
}

function warningOf(picture: Attachment, fault: string | undefined): string[] {
  return fault ? [`${describePicture(picture)} went as a description. ${fault}`] : [];
}
