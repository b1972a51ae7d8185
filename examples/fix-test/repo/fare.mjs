/** The fare in cents. Groups of ten or more get a tenth off. */
export function fare(passengers, centsEach) {
  const total = passengers * centsEach;
  return passengers > 10 ? Math.round(total * 0.9) : total;
}
