/** What the Temporal UI can filter and sort runs by. */
export const SEARCH_ATTRIBUTES = {
  PerdureAgent: 'Keyword',
  PerdureStrategy: 'Keyword',
  PerdureStatus: 'Keyword',
  PerdureTokens: 'Int',
  PerdureUsd: 'Double',
} as const;
