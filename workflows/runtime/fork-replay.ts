import type { RunState } from '../../src/core/checkpoint.js';
import type { Models, RecordedStep } from '../../src/core/steps.js';
import type { Gate } from './gate.js';

/** Hands a fork the original run's results, for the steps between its checkpoint and the step that it forks at. */
export class ForkReplay {
  private readonly steps = new Map<string, RecordedStep>();
  private liveModels: Models | undefined;

  constructor(
    private readonly state: RunState,
    private readonly gate: Gate,
  ) {}

  async load(liveModels: Models): Promise<void> {
    const { id, runId, at } = this.state.fork!;
    this.liveModels = liveModels;
    for (let from: number | undefined = 0; from !== undefined;) {
      const page: { steps: RecordedStep[]; next?: number } = await this.gate.bookkeep(
        'loadRecorded',
        { id, runId, at, from },
        `reuse the steps before ${at}`,
      );
      for (const step of page.steps) this.steps.set(step.path, step);
      from = page.next;
    }
    this.steerUpTo(this.state.steps + 1);
    this.state.steps = at - 1;
  }

  get any(): boolean {
    return this.state.fork !== undefined || this.steps.size > 0;
  }

  /** Gives a step its number from the original run. A skill needs this, since it is run again and not reused. */
  renumber(path: string): RecordedStep | undefined {
    const recorded = this.steps.get(path);
    if (recorded) this.state.unfinished[path] = recorded.step;
    return recorded;
  }

  decisionAt(path: string): RecordedStep['decision'] {
    return this.steps.get(path)?.decision;
  }

  /** The result recorded at a path. The first path without one ends the reuse. */
  take<Result extends RecordedStep['result']>(path: string): Result | undefined {
    const recorded = this.steps.get(path);
    if (recorded?.result) {
      this.steps.delete(path);
      delete this.state.unfinished[path];
      this.steerUpTo(recorded.step + 1);
    } else if (this.state.fork) {
      this.steerUpTo(Infinity);
      // Until now the fork kept the original's models, so that it compacted at the same steps.
      if (this.liveModels?.main.name !== this.state.setup!.models.main.name) this.state.learned = {};
      this.state.setup = { ...this.state.setup!, models: this.liveModels! };
      delete this.state.fork;
    }
    this.gate.reusable = this.steps.size;
    return recorded?.result as Result | undefined;
  }

  private steerUpTo(step: number): void {
    const waiting = this.state.fork?.steering ?? [];
    while (waiting[0] && waiting[0].from <= step) this.state.steering.push(waiting.shift()!.text);
  }
}
