import { isShutdownPath } from './upstream.js';

/** A game that calls over REST has no open connection to show that it is still there. */
const QUIET_MS = 10_000;

/** Whether the game still needs its relay. */
export class Usage {
  private open = 0;
  private openShutdowns = 0;
  private lastAt = -Infinity;
  private hasShutDown = false;

  /** A game may exit straight after calling Shutdown, which must still reach the agent. */
  get isShuttingDown(): boolean {
    return this.openShutdowns > 0;
  }

  get mayBeInUse(): boolean {
    return !this.hasShutDown && (this.open > 0 || performance.now() - this.lastAt < QUIET_MS);
  }

  /** Counts a connection, or a call to `path`, until `work` ends. */
  track(work: Promise<unknown>, path?: string): void {
    const isShutdown = isShutdownPath(path);
    this.open++;
    if (isShutdown) this.openShutdowns++;
    void work.then(() => {
      this.open--;
      if (isShutdown) this.openShutdowns--;
      this.lastAt = performance.now();
      this.hasShutDown ||= isShutdown;
    });
  }
}
