import type { ServerHttp2Session } from 'node:http2';

/** A quiet connection has no backlog, and gets no pings. */
const CALLS_BETWEEN_PINGS = 20;
const MS_BETWEEN_PINGS = 200;
const TELLS_FOR_MS = 1000;

/**
 * How long a call and its reply spend on one busy connection: on the network, and in the buffers and event loops at both
 * ends. The caller's deadline runs all that time, unseen. A ping waits in the same places.
 */
export class Transit {
  private calls = 0;
  private sentAt = -Infinity;
  private answeredAt = -Infinity;
  private roundTripMs = 0;

  constructor(private readonly session: ServerHttp2Session) {}

  /** To be called for each new call. */
  msForCall(): number {
    const now = performance.now();
    const isUnanswered = this.sentAt > this.answeredAt;
    const ms = Math.max(
      isUnanswered ? now - this.sentAt : 0,
      now - this.answeredAt < TELLS_FOR_MS ? this.roundTripMs : 0,
    );
    if (++this.calls >= CALLS_BETWEEN_PINGS && !isUnanswered && now - this.sentAt >= MS_BETWEEN_PINGS) this.ping(now);
    return ms;
  }

  private ping(now: number): void {
    if (this.session.closed || this.session.destroyed) return;
    [this.calls, this.sentAt] = [0, now];
    this.session.ping(() => {
      this.answeredAt = performance.now();
      this.roundTripMs = this.answeredAt - now;
    });
  }
}
