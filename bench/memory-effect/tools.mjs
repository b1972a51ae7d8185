const OPEN = { MON: '9-17', TUE: '9-17', WED: '9-13', THU: '9-20', FRI: '9-17', SAT: '10-14', SUN: 'closed' };

/** Easy to call wrongly: only its error tells how a day is written. */
export default [
  {
    name: 'opening_hours',
    description: "A shop's opening hours on a day",
    effect: 'read',
    input: {
      type: 'object',
      properties: { shop: { type: 'string' }, day: { type: 'string' } },
      required: ['shop', 'day'],
    },
    run({ day }) {
      if (!OPEN[day]) throw new Error(`day must be one of ${Object.keys(OPEN).join(', ')}`);
      return { hours: OPEN[day] };
    },
  },
];
