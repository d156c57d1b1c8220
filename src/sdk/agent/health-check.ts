import type { Pod } from './pod.js';
import type { HealthRules } from './served-server.js';

/** Judges one game by its health pings, on the clock of `performance.now()`. */
export class HealthCheck {
  wasHeard = false;
  private firstProbedAt = Infinity;
  private firstCalledAt = Infinity;
  private startingUntil = -Infinity;
  private pingedAt = -Infinity;

  /** A game that used an earlier run of the agent may be silent until `reconnectBy`. */
  constructor(private readonly reconnectBy: number) {}

  heard(now: number): void {
    this.wasHeard = true;
    this.firstCalledAt = Math.min(this.firstCalledAt, now);
  }

  probed(now: number): void {
    this.firstProbedAt = Math.min(this.firstProbedAt, now);
  }

  pinged(now: number): void {
    this.heard(now);
    this.pingedAt = now;
  }

  /** The game's own container has not started, whatever else in its Pod may be calling. */
  stillStarting(now: number): void {
    this.startingUntil = now;
  }

  /** The agent itself was not listening, which is not the game's fault. */
  excuse(now: number): void {
    if (this.wasHeard) this.pingedAt = now;
  }

  isOverdue(rules: HealthRules, { awaitsProbe }: Pick<Pod, 'awaitsProbe'>, now: number): boolean {
    // The kubelet has already waited out the initial delay when it probes.
    const checkedFrom = awaitsProbe ? this.firstProbedAt : this.withoutProbe(rules.initialDelaySeconds * 1000);
    // The half period keeps a game that pings exactly once a period clear of the limit.
    const longestSilenceMs = rules.periodSeconds * (rules.failureThreshold + 0.5) * 1000;
    return !rules.disabled && now > Math.max(checkedFrom, this.pingedAt) + longestSilenceMs;
  }

  private withoutProbe(delayMs: number): number {
    return Math.max(this.wasHeard ? this.firstCalledAt + delayMs : this.reconnectBy, this.startingUntil + delayMs);
  }
}
