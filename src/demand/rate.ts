/** The times over which servers are averaged, the longest first. */
const SPANS_SECONDS = [3600, 1200, 300, 90, 30, 10];
/** A lull is believed only from this span on, so that a Fleet shrinks slowly. */
const SHORTEST_LULL_SECONDS = 90;
/** A shorter average overrules a longer one if they differ by more standard deviations than this. */
const SIGNIFICANCE = 3;
/** After this long without any, the rate is 0. */
const IDLE_SECONDS = 1800;
/** A new replica's first few servers say little about the long run. */
const LEAST_AGE_SECONDS = 120;

interface Average {
  readonly seconds: number;
  /** Of the servers, each fading with its age. */
  sum: number;
  /** That sum's variance, if they come by chance. */
  variance: number;
}

/**
 * Estimates how many servers a second are needed. It goes by the longest average, which chance hardly moves, until a
 * shorter one shows a change that chance does not explain. So it is steady under a trickle, and quick in a spike.
 */
export class Rate {
  private readonly averages: Average[] = SPANS_SECONDS.map((seconds) => ({ seconds, sum: 0, variance: 0 }));
  private lastAt = -Infinity;
  /** It has been told what came before it began to count. */
  private hasPast = false;

  /** Times are in seconds since counting began. */
  add(now: number, servers: number): void {
    for (const average of this.averages) {
      const fading = Math.exp((this.lastAt - now) / average.seconds);
      average.sum = average.sum * fading + servers;
      average.variance = average.variance * fading ** 2 + servers;
    }
    this.lastAt = now;
  }

  /** Takes this for the rate before counting began. */
  assume(now: number, perSecond: number): void {
    this.add(now, 0);
    for (const average of this.averages) {
      const fading = Math.exp(-now / average.seconds);
      average.sum += perSecond * average.seconds * fading;
      average.variance += (perSecond * average.seconds * fading ** 2) / 2;
    }
    this.hasPast = true;
  }

  perSecond(now: number): number {
    if (now - this.lastAt > IDLE_SECONDS) return 0;
    const age = this.hasPast ? Infinity : Math.max(now, LEAST_AGE_SECONDS);
    let rate: number | undefined;
    for (const { seconds, sum, variance } of this.averages) {
      const fading = Math.exp((this.lastAt - now) / seconds);
      const covered = seconds * -Math.expm1(-age / seconds);
      const average = (sum * fading) / covered;
      const chance = (SIGNIFICANCE * Math.sqrt(variance * fading ** 2 + 1)) / covered;
      if (rate === undefined || average - chance > rate) rate = average;
      else if (seconds >= SHORTEST_LULL_SECONDS) rate = Math.min(rate, average + chance);
    }
    return rate ?? 0;
  }
}
