/** The times over which calls are averaged, the longest first. */
const SPANS_SECONDS = [3600, 1200, 300, 90, 30, 10];
/** A lull is believed only from this span on, so that a Fleet shrinks slowly. */
const SHORTEST_LULL_SECONDS = 90;
/** A shorter average overrules a longer one if they differ by more standard deviations than this. */
const SIGNIFICANCE = 3;
/** After this long without a call, the rate is 0. */
const IDLE_SECONDS = 1800;
/** A new replica's first few calls say little about the long run. */
const LEAST_AGE_SECONDS = 120;
/** The usual share is that of about the last hundred calls. */
const SHARE_KEPT = 0.99;

interface Average {
  readonly seconds: number;
  /** Of the calls' shares, each fading with its age. */
  sum: number;
  /** That sum's variance, if calls come by chance. */
  variance: number;
}

/**
 * Estimates how many servers a second are asked for. It goes by the longest average, which chance hardly moves, until a
 * shorter one shows a change that chance does not explain. So it is steady under a trickle, and quick in a spike.
 */
export class CallRate {
  private readonly averages: Average[] = SPANS_SECONDS.map((seconds) => ({ seconds, sum: 0, variance: 0 }));
  private lastAt = -Infinity;
  /** The sum of the latest calls' shares, and of their squares. */
  private shares = { sum: 0, squares: 0 };

  /** The mean share, weighted by share, which is what decides the variance. A whole server if there has been no call. */
  get usualShare(): number {
    const { sum, squares } = this.shares;
    return sum > 0 ? squares / sum : 1;
  }

  /** Times are in seconds since counting began. */
  add(now: number, share: number): void {
    for (const average of this.averages) {
      const fading = Math.exp((this.lastAt - now) / average.seconds);
      average.sum = average.sum * fading + share;
      average.variance = average.variance * fading ** 2 + share ** 2;
    }
    const { sum, squares } = this.shares;
    this.shares = { sum: sum * SHARE_KEPT + share, squares: squares * SHARE_KEPT + share ** 2 };
    this.lastAt = now;
  }

  /** With `isSlow`, it follows no change that is quicker than a lull. */
  perSecond(now: number, isSlow = false): number {
    if (now - this.lastAt > IDLE_SECONDS) return 0;
    let rate: number | undefined;
    for (const { seconds, sum, variance } of this.averages) {
      const isQuick = seconds < SHORTEST_LULL_SECONDS;
      if (isQuick && isSlow) break;
      const fading = Math.exp((this.lastAt - now) / seconds);
      const covered = seconds * -Math.expm1(-Math.max(now, LEAST_AGE_SECONDS) / seconds);
      const average = (sum * fading) / covered;
      const chance = (SIGNIFICANCE * Math.sqrt(variance * fading ** 2 + this.usualShare ** 2)) / covered;
      if (rate === undefined || average - chance > rate) rate = average;
      else if (!isQuick) rate = Math.min(rate, average + chance);
    }
    return rate ?? 0;
  }
}
