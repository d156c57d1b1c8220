/** A Date header is cut to whole seconds. */
const PRECISION_MS = 1000;

/** The API server's clock: this machine's, moved just as far as the Date headers of replies show that it must be. */
export class ApiClock {
  private offsetMs = Date.now() - performance.now();

  /** In milliseconds since the epoch. */
  now(): number {
    return Math.round(performance.now() + this.offsetMs);
  }

  /** The API server read its clock between `sentAt`, on the clock of `performance.now()`, and now. */
  noteReply(date: string | undefined, sentAt: number): void {
    const ms = Date.parse(date ?? '');
    if (Number.isNaN(ms)) return;
    this.offsetMs = Math.min(Math.max(this.offsetMs, ms - performance.now()), ms + PRECISION_MS - sentAt);
  }
}
