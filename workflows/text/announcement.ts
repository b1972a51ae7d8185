import { spokenText } from './labels.js';

const MAX_LENGTH = 300;
const OPENER = String.raw`(?:(?:ok(?:ay)?|sure|alright|great|now|first|next|then|so),? ){0,3}`;
const PURPOSE = String.raw`(?:to [^,]{1,100}, )?`;
const INTENT = String.raw`(?:let me|let's|i'll|i will|i(?:'m| am) (?:now )?(?:going|about) to|i(?:'ll| will)? (?:now |first )?need to)`;
const ADVERB = String.raw`(?:(?:now|first|just|quickly|also|then|go ahead and|try to|proceed to|start by|begin by) ){0,3}`;
/** Only verbs of work: "I'll be there" and "I will not" promise no tool call. */
const WORK =
  `check run rerun read open look search find fetch get list call use try calculat comput evaluat convert
  solv writ creat edit updat fix test verify inspect examin execut query retriev install build apply investigat`
    .split(/\s+/)
    .join('|');
const ANNOUNCES = new RegExp(
  String.raw`^${OPENER}${PURPOSE}${INTENT} ${ADVERB}(?:(?:${WORK})(?:e|n?ing)?|take a look|double-check)\b`,
);
const FILLER =
  /^(?:(?:ok(?:ay)?|sure(?: thing)?|alright|certainly|of course|got it|great|understood|no problem|(?:one|just a) (?:moment|second)|please (?:wait|hold on)|i can (?:do|help(?: you)? with) that)\b[,.!:…]* ?)+$/;
/** Signs that the sentence goes on to a result, a condition, a question or a later time. */
const MORE_THAN_A_PLAN =
  /: ?\S|[=?]|\b(?:if|once|when|unless|but|because|later|tomorrow|next time|from now on|in (?:the )?future|going forward|your|back to you)\b/;

/** Whether a reply does nothing but announce the model's next action. In doubt it is an answer. */
export function onlyAnnounces(reply: string): boolean {
  const text = spokenText(reply);
  if (text.length > MAX_LENGTH) return false;
  const sentences = text
    .toLowerCase()
    .replaceAll('’', "'")
    .replace(/[*`]/g, '')
    .split(/(?<=[.!?…])\s+|\n/)
    .map((sentence) => sentence.trim())
    .filter((sentence) => sentence && !FILLER.test(sentence));
  return (
    sentences.length > 0 &&
    sentences.every(
      (sentence) => ANNOUNCES.test(sentence) && !MORE_THAN_A_PLAN.test(sentence.replaceAll('://', '')),
    )
  );
}
