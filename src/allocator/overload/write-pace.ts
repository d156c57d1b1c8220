/** Until a write has been timed. */
const FIRST_WINDOW = 4;
/** While the API server is not seen to be busy, this many may be in flight, or this multiple of what were. */
const WHEN_CLEAR = { window: 16, growth: 4 };
/** It counts as busy once writes use this share of the queueing that is allowed them. */
const BUSY_SHARE = 1 / 4;
const BUSY_REMEMBERED_MS = 10_000;
/** How long writes may queue inside the API server, where none can be taken back. */
const MOST_SENT_AHEAD_MS = 200;
/** The same, as a share of the time that callers have to spare. */
const SHARE_SENT_AHEAD = 1 / 8;
const AMPLE_MS = MOST_SENT_AHEAD_MS / SHARE_SENT_AHEAD;
/** Each new write counts for this much in an average, or for more if writes are this far apart. */
const GAIN = 1 / 8;
const FULL_GAIN_MS = 2000;
const LATEST_REMEMBERED = 16;
/** A write may queue this much longer than the slow ones before it did. */
const QUEUEING_MARGIN = 1.3;
/** One slow write, or two, may have met a blip. */
const FEWEST_THAT_TELL = 3;
/** Writes that stay slow for this many round trips, while fewer and fewer are sent, are slow for another reason. */
const ROUND_TRIPS_TO_RELEARN = 6;
/** With no write timed for this long, one goes through, or a bad spell would keep every call out for good. */
const STALE_AFTER_MS = 2000;

/** How fast the API server takes writes. Times are on the clock of `performance.now()`. */
export class WritePace {
  /** When a write was last timed. */
  timedAt = -Infinity;
  /** A moving average. */
  usualMs = 0;
  /** How many have been timed. */
  count = 0;
  /** How late this process reads a reply, because it is busy. Fewer writes would not mend that. */
  ownDelayMs = 0;

  /** The second slowest of the latest writes. */
  private tailMs = 0;
  /** How many writes were answered in the time of each, itself included. */
  private crowd = 1;
  /** What a write takes when none of this replica's is in its way. */
  private leastMs = Infinity;
  private latestMs: number[] = [];
  /** Set while every write takes longer than `aimMs`. */
  private slowSpell: { readonly since: number; leastMs: number } | undefined;
  private busyAt = -Infinity;
  private callersAllowMs = AMPLE_MS;

  /** How many writes may be in flight. More would be no quicker, and would only queue inside the API server. */
  get window(): number {
    if (this.count === 0) return FIRST_WINDOW;
    const fitting = Math.floor((this.crowd * this.aimMs) / Math.max(1, this.usualMs));
    // Each replica adds one while there is room, so their shares even out.
    const window = Math.max(1, fitting + Number(this.usualMs <= this.aimMs));
    if (!this.isClear) return window;
    const isCalm = this.count > FEWEST_THAT_TELL && this.timedAt - this.busyAt > BUSY_REMEMBERED_MS;
    const least = isCalm ? WHEN_CLEAR.window : 0;
    return Math.max(window, least, Math.ceil(this.crowd * WHEN_CLEAR.growth));
  }

  /** Writes take hardly longer than they must, so the API server is distant at worst, and not busy. */
  get isClear(): boolean {
    return this.count === 0 || this.usualMs - this.leastMs <= (this.aimMs - this.leastMs) * BUSY_SHARE;
  }

  /** What a slow write takes, if it is sent beside this many others. */
  slowMs(others: number, now: number): number {
    if (this.count === 0 || (others === 0 && now - this.timedAt > STALE_AFTER_MS)) return 0;
    const { leastMs, latestMs } = this;
    const slowMs =
      leastMs + QUEUEING_MARGIN * Math.max(0, this.tailMs - leastMs) * Math.min(1, (others + 1) / this.crowd);
    return others === 0 ? Math.min(slowMs, ...latestMs.slice(-FEWEST_THAT_TELL)) : slowMs;
  }

  /** A write took `ms`. `countBefore` is what `count` was when it was sent. */
  timed(ms: number, countBefore: number, now: number): void {
    const crowd = ++this.count - countBefore;
    // Nothing of this replica's was in the way of a write that is the first to be answered after a calm.
    if (crowd === 1 && ms > this.aimMs && now - this.busyAt > BUSY_REMEMBERED_MS) this.leastMs = this.usualMs = ms;
    const gain = Math.min(1, Math.max(GAIN, (now - this.timedAt) / FULL_GAIN_MS));
    this.usualMs += (ms - this.usualMs) * gain;
    this.timedAt = now;
    // After a pause, only the last one still tells anything.
    this.latestMs = [...this.latestMs, ms].slice(gain < 1 ? -LATEST_REMEMBERED : -2);
    this.tailMs = this.latestMs.toSorted((a, b) => b - a)[1] ?? ms;
    this.leastMs = Math.min(this.leastMs, ms);
    this.crowd += (crowd - this.crowd) * (this.isClear && crowd > this.crowd ? 1 : gain);
    if (!this.isClear) this.busyAt = now;

    const spell = (this.slowSpell = ms > this.aimMs ? (this.slowSpell ?? { since: now, leastMs: ms }) : undefined);
    if (!spell) return;
    spell.leastMs = Math.min(spell.leastMs, ms);
    if (now - spell.since > ROUND_TRIPS_TO_RELEARN * spell.leastMs) this.leastMs = spell.leastMs;
  }

  /** A write was queued for a caller who allows this long in all. */
  callerAllows(ms: number): void {
    this.callersAllowMs += (Math.min(ms, AMPLE_MS + this.usualMs) - this.callersAllowMs) * GAIN;
  }

  /** What a write may take, with its share of queueing inside the API server. */
  private get aimMs(): number {
    const spareMs = Math.max(0, this.callersAllowMs - this.leastMs);
    return this.leastMs + this.ownDelayMs + Math.min(MOST_SENT_AHEAD_MS, spareMs * SHARE_SENT_AHEAD);
  }
}
