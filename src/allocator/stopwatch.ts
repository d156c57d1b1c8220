/** "waiting": for a match or for the watch. "queued": for a turn to write. "loading": for the game's confirmation. */
export type Phase = 'waiting' | 'queued' | 'writing' | 'loading' | 'forwarding';

/** Where one call's time goes. */
export class Stopwatch {
  private readonly spent: Partial<Record<Phase, number>> = { waiting: 0, queued: 0, writing: 0 };
  private phase: Phase = 'waiting';

  constructor(private since: number) {}

  /** A server has been chosen for the call. */
  get hasServer(): boolean {
    return this.phase !== 'waiting' && this.phase !== 'forwarding';
  }

  enter(phase: Phase): void {
    const now = performance.now();
    this.spent[this.phase] = (this.spent[this.phase] ?? 0) + now - this.since;
    this.phase = phase;
    this.since = now;
  }

  /** In milliseconds. */
  read(): Readonly<Partial<Record<Phase, number>>> {
    this.enter(this.phase);
    return this.spent;
  }
}
