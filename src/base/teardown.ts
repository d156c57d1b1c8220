/** Whatever has been started, and can be stopped. */
export interface Running {
  stop(): Promise<void>;
}

/** Stops a program's parts one after another, in the reverse of the order in which they were added. */
export class Teardown {
  private readonly steps: (() => unknown)[] = [];
  private stopping: Promise<void> | undefined;

  add(step: () => unknown): void {
    this.steps.push(step);
  }

  /** A second call waits for the first. */
  readonly stop = (): Promise<void> => (this.stopping ??= this.runSteps());

  private async runSteps(): Promise<void> {
    for (const step of this.steps.toReversed()) await step();
  }
}
