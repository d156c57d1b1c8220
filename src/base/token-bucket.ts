export class TokenBucket {
  private tokens: number;
  private filledAt = performance.now();

  constructor(
    private readonly perSecond: number,
    private readonly burst: number,
  ) {
    this.tokens = burst;
  }

  take(): boolean {
    if (this.msUntilToken() > 0) return false;
    this.tokens--;
    return true;
  }

  /** With `earlier`, until the token after so many others. */
  msUntilToken(earlier = 0): number {
    const now = performance.now();
    this.tokens = Math.min(this.burst, this.tokens + ((now - this.filledAt) * this.perSecond) / 1000);
    this.filledAt = now;
    return Math.max(0, ((earlier + 1 - this.tokens) * 1000) / this.perSecond);
  }
}
