import fc from 'fast-check';
import { expect, test } from 'vitest';
import { onlyAnnounces } from '../../workflows/text/announcement.js';

const ANNOUNCEMENTS = [
  'Let me check the file.',
  "I'll now run the tests:",
  'Sure! I’m going to read src/main.ts. Then I will fix it.',
  'To answer this, I need to use the calculator...',
  'Okay, let me start by listing the folder. One moment.',
];
const ANSWERS = [
  'Let me know if you need more.',
  'I will not do that.',
  'Why did the tide turn? It had second thoughts.',
  'Let me calculate: 42',
  "Let's check. It is 42.",
  "I'll run the tests if you approve.",
  "I'll use metric units from now on.",
  "I'll be there.",
  "I'll listen.",
  'I checked the file.',
  'Sure.',
];

test.each(ANNOUNCEMENTS)('%j only announces', (text) => expect(onlyAnnounces(text)).toBe(true));
test.each([...ANSWERS, ''])('%j does not', (text) => expect(onlyAnnounces(text)).toBe(false));

test('a result beside an announcement makes it an answer', () => {
  const answers = fc.property(fc.constantFrom(...ANNOUNCEMENTS), fc.integer(), (announcement, result) => {
    expect(onlyAnnounces(`${announcement}\n${result}`)).toBe(false);
    expect(onlyAnnounces(`It is ${result}. ${announcement}`)).toBe(false);
  });
  fc.assert(answers, { seed: 8 });
});
