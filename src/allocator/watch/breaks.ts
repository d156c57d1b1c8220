import type { Clock } from '../../protocol/timing.js';

/** An Agones sidecar was seen to need up to 73 s more than Usher, after an outage of 45 s. */
const RECOVERY = { firstMs: 10_000, timesTheBreak: 3, longestMs: 120_000 };

export const SHORTEST_RECOVERY_MS = RECOVERY.firstMs;
export const LONGEST_RECOVERY_MS = RECOVERY.longestMs;

/** The breaks in something that sidecars need too. */
export class Breaks {
  private brokenSince: number | undefined;
  private afterAny = -Infinity;
  private lastEndedAt = -Infinity;

  constructor(private readonly clock: Clock) {}

  get isBroken(): boolean {
    return this.brokenSince !== undefined;
  }

  /** When sidecars will have recovered from every break so far. */
  get recoveredAt(): number {
    return this.isBroken ? Infinity : this.afterAny;
  }

  get unbrokenSince(): number {
    return this.isBroken ? Infinity : this.lastEndedAt;
  }

  began(since = this.clock.now()): void {
    this.brokenSince = Math.min(this.brokenSince ?? since, since);
  }

  /** `until` is the last moment at which it is known to have been broken. */
  ended(until = this.clock.now()): void {
    if (this.brokenSince === undefined) return;
    const lengthMs = until - this.brokenSince;
    const at = this.clock.now() + Math.min(RECOVERY.longestMs, RECOVERY.firstMs + RECOVERY.timesTheBreak * lengthMs);
    this.afterAny = Math.max(this.afterAny, at);
    this.lastEndedAt = this.clock.now();
    this.brokenSince = undefined;
  }
}
