import { attached, describePicture, type Picture, shortIdOf } from '../../src/core/attachments.js';
import { messageOf } from '../../src/core/errors.js';
import type { ToolOutcome } from '../../src/core/steps.js';
import type { Store } from '../../src/core/store.js';
import { reworded } from '../../src/core/tools.js';

/** What stands for a picture in a result's text. With the hash, two screenshots that differ are no repeated result. */
export function pictureLine({ attachment }: Picture): string {
  return `[${describePicture(attachment)}, id ${shortIdOf(attachment)}]`;
}

/** The tool has done its work by now, so a store that fails must not make it run again. */
export async function withStored(
  store: Store,
  result: ToolOutcome,
  pictures: readonly Picture[] = [],
): Promise<ToolOutcome> {
  try {
    for (const { data } of pictures) await store.put(data);
    return { ...result, ...attached(pictures.map(({ attachment }) => attachment)) };
  } catch (error) {
    return reworded(result, (said) => `${said}\n[No picture is shown. ${messageOf(error)}]`);
  }
}
