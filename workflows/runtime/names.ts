/** The names of one scope's children. A label that is used again becomes `label #2`. */
export class Names {
  private readonly uses = new Map<string, number>();
  private readonly taken = new Set<string>();
  /** A loop named `draft` owns `draft 1`, `draft 2` and so on, and can't have that name once one of them is taken. */
  private readonly loops = new Set<string>();
  private readonly numbered = new Set<string>();

  constructor(private readonly distinct: boolean) {}

  take(label: string, kind?: 'loop'): string {
    for (;;) {
      const uses = (this.uses.get(label) ?? 0) + 1;
      this.uses.set(label, uses);
      const name = uses > 1 ? `${label} #${uses}` : label;
      const stem = /^(.*) \d+$/s.exec(name)?.[1];
      const clash = kind ? this.numbered.has(name) : stem !== undefined && this.loops.has(stem);
      if (this.distinct && (clash || this.taken.has(name))) continue;
      this.taken.add(name);
      if (kind) this.loops.add(name);
      else if (stem !== undefined) this.numbered.add(stem);
      return name;
    }
  }
}
