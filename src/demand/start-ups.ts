const LONGEST_SECONDS = 600;
/** Servers that become Ready this close together are one batch. A stall ends for all of its servers at once. */
const BATCH_SECONDS = 15;
const KEPT = { batches: 20, ofEach: 100 };
/** The slower starts decide how many spare servers are needed. */
const QUANTILE = 0.8;

const slowOf = (seconds: readonly number[]): number | undefined =>
  seconds.toSorted((a, b) => a - b)[Math.floor((seconds.length - 1) * QUANTILE)];

/** How long one Fleet's servers take to become Ready. */
export class StartUps {
  /** Since when servers have been starting, with none becoming Ready. */
  pendingSince: number | undefined;
  /** The latest first. */
  private batches: { readonly at: number; readonly all: number[]; seconds: number }[] = [];

  /** Undefined until a server has been seen to start. */
  get seconds(): number | undefined {
    return slowOf(this.batches.map(({ seconds }) => seconds));
  }

  begun(now: number): void {
    this.pendingSince ??= now;
  }

  /** `seconds` is NaN if the server's beginning was not seen. */
  ended(now: number, seconds: number): void {
    this.pendingSince = undefined;
    if (!(seconds >= 0)) return;
    let [batch] = this.batches;
    if (!batch || now - batch.at >= BATCH_SECONDS) {
      batch = { at: now, all: [], seconds };
      this.batches = [batch, ...this.batches.slice(0, KEPT.batches - 1)];
    }
    if (batch.all.push(Math.min(seconds, LONGEST_SECONDS)) > KEPT.ofEach) batch.all.shift();
    batch.seconds = slowOf(batch.all) ?? seconds;
  }
}
