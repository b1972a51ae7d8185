import { z } from 'zod';
import { explain } from '../../../src/core/errors.js';
import { oneLine } from '../../../src/core/text.js';
import { labelOf } from './bookkeeping.js';
import type { Handler } from './handlers.js';

const pageSchema = z.object({ id: z.string().trim(), offset: z.int().min(0).nullish() });

/** Reads an earlier result from the run's history, so that no checkpoint has to carry it. */
export const lookUp: Handler = {
  takes: ({ readsResults }) => readsResults === true,
  validates: true,
  async handle(run, scope, { step }) {
    const { data, error } = pageSchema.safeParse(step.arguments);
    if (error) return { status: 'error', content: explain(error) };
    const [id, start] = [data.id, data.offset ?? 0];
    const page = await scope.remember('read', () =>
      run.gate.bookkeep('readResult', { id, offset: start }, labelOf(step)),
    );
    if (!page) return { status: 'error', content: run.say('noSuchResult', { id: oneLine(id, 200) }) };
    const offset = start + page.text.length;
    const left = page.length - offset;
    const content = left > 0 ? `${page.text}\n${run.say('moreOfResult', { left, offset })}` : page.text;
    return { status: 'ok', content };
  },
};
