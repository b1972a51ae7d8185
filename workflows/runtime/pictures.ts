import { pictureTokens } from '../../src/core/attachments.js';
import type { Message } from '../../src/core/messages.js';
import type { Role } from '../../src/core/model.js';
import { firstShown, shownIn } from '../../src/core/shown-pictures.js';
import type { Run } from './run.js';

const WINDOW_SHARE = 0.4;

/** Which pictures this role's model is shown, and the tokens that they take from the room for text. */
export function planPictures(
  run: Run,
  role: Role,
  messages: readonly Message[],
): { picturesFrom?: number; tokens: number } {
  const { images, contextTokens } = run.model(role);
  if (!images || shownIn(messages, 0).length === 0) return { tokens: 0 };
  const { window = Infinity, density = 1 } = run.state.learned[role] ?? {};
  // The density changes a little with each call. Rounding keeps that from changing which pictures are shown.
  const picturesFrom = firstShown(
    messages,
    (Math.min(contextTokens, window) * WINDOW_SHARE) / Math.round(density),
  );
  return { picturesFrom, tokens: pictureTokens(shownIn(messages, picturesFrom)) };
}
