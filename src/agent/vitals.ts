import type { HealthRules } from './served-server.js';

/** Judges one game by its health pings, on the clock of `performance.now()`. */
export class Vitals {
  private firstHeardAt: number | undefined;
  private pingedAt = -Infinity;

  /** A game that used an earlier run of the agent may be silent until `reconnectBy`. */
  constructor(private readonly reconnectBy: number) {}

  get wasHeard(): boolean {
    return this.firstHeardAt !== undefined;
  }

  heard(now: number): void {
    this.firstHeardAt ??= now;
  }

  pinged(now: number): void {
    this.heard(now);
    this.pingedAt = now;
  }

  /** The agent itself was not listening, which is not the game's fault. */
  excuse(now: number): void {
    if (this.wasHeard) this.pingedAt = now;
  }

  isOverdue({ disabled, initialDelaySeconds, periodSeconds, failureThreshold }: HealthRules, now: number): boolean {
    const checkedFrom =
      this.firstHeardAt === undefined ? this.reconnectBy : this.firstHeardAt + initialDelaySeconds * 1000;
    // The half period keeps a game that pings exactly once a period clear of the limit.
    return !disabled && now > Math.max(checkedFrom, this.pingedAt) + periodSeconds * (failureThreshold + 0.5) * 1000;
  }
}
