/** Which of a conversation's pictures a request shows. The others go as descriptions. */
import {
  type Attachment,
  attachmentsIn,
  describePicture,
  PICTURE_LIMITS,
  pictureTokens,
} from './attachments.js';
import type { Message } from './messages.js';
import type { Dialect } from './model.js';

/** Prompts in histories are rebuilt with these, so they may not change. */
const NOT_SHOWN = {
  blind: 'It is not shown, because you are given no pictures.',
  older: 'It is left out to make room.',
  lost: 'It could not be shown to you.',
};

/**
 * How many of the oldest pictures to leave out. Each time that a turn passes a limit, earlier pictures go until half
 * of it is free. So the start of the prompt seldom changes, and providers' prompt caches go on hitting.
 */
export function firstShown(messages: readonly Message[], tokens: number): number {
  const kept: Attachment[] = [];
  const fractionUsed = (): number =>
    Math.max(
      kept.length / PICTURE_LIMITS.count,
      kept.reduce((sum, { bytes }) => sum + bytes, 0) / PICTURE_LIMITS.bytes,
      pictureTokens(kept) / tokens,
    );
  let total = 0;
  // The model has not seen the pictures since its last turn, so those go only if they pass a limit by themselves.
  let unseen = 0;
  for (const message of messages) {
    if (message.role === 'assistant') unseen = 0;
    for (const picture of attachmentsIn([message])) {
      kept.push(picture);
      total++;
      unseen++;
      if (fractionUsed() <= 1) continue;
      while (fractionUsed() > (kept.length > unseen ? 0.5 : 1)) kept.shift();
    }
  }
  return total - kept.length;
}

/** The pictures that a request shows. With no `picturesFrom`, its model takes none. */
export function shownIn(messages: readonly Message[], picturesFrom: number | undefined): Attachment[] {
  return picturesFrom === undefined ? [] : attachmentsIn(messages).slice(picturesFrom);
}

/** The messages with a line of text in place of each picture that is not shown. */
export function withDescriptions(
  messages: readonly Message[],
  { picturesFrom, lostPictures = [] }: Pick<Dialect, 'picturesFrom' | 'lostPictures'>,
): Message[] {
  let index = 0;
  const whyNot = ({ sha256 }: Attachment): string | undefined => {
    if (picturesFrom === undefined) return NOT_SHOWN.blind;
    if (index++ < picturesFrom) return NOT_SHOWN.older;
    return lostPictures.includes(sha256) ? NOT_SHOWN.lost : undefined;
  };
  return messages.map((message) => {
    if (!('attachments' in message) || !message.attachments) return message;
    const lines = [message.content];
    const attachments = message.attachments.filter((picture) => {
      const reason = whyNot(picture);
      if (reason) lines.push(`[${describePicture(picture)}. ${reason}]`);
      return !reason;
    });
    return { ...message, content: lines.filter(Boolean).join('\n'), attachments };
  });
}
