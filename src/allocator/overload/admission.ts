// Whether a call can still be answered in time. It has no clock and no I/O. See docs/overload.md.

/** What lies ahead of a write, as far as this replica can tell. */
export interface Forecast {
  /** Until it is sent. */
  readonly waitMs: number;
  /** From then until its reply, if it is one of the slow ones. */
  readonly writeMs: number;
}

export interface CallTimes {
  readonly standing: keyof typeof WAIT_MARGINS;
  /** Until its deadline. */
  readonly leftMs: number;
  /** What the way to and from its caller takes of that. */
  readonly transitMs: number;
  /** Until its caller is likely to leave, whatever its deadline says. */
  readonly patienceLeftMs: number;
  /** How long it has waited for its turn to write. */
  readonly queuedMs: number;
  /** How long after the write its answer must wait for the watch. */
  readonly lagMs: number;
}

/** A refusal costs a retry, and a late write costs a server. */
const WRITE_MARGIN = 1.2;
/**
 * A wait is only an estimate. A new call needs room to spare, and one that was let in goes only once it is hopeless. In a
 * flood, a short queue grants as many as a long one, and its replies come well before their deadlines.
 */
const WAIT_MARGINS = { new: 1.5, inFlood: 4, letIn: 0.4 };
/** Patience is a guess from other calls, so it refuses none that has hardly to queue. */
const NEGLIGIBLE_WAIT_MS = 100;

/** Asked before a call claims a server, again while it queues, and last before its write is sent. */
export function isInTime({ waitMs, writeMs }: Forecast, call: CallTimes): boolean {
  const { standing, leftMs, transitMs, patienceLeftMs, queuedMs, lagMs } = call;
  const isQueueing = queuedMs + waitMs > NEGLIGIBLE_WAIT_MS;
  const neededMs = WAIT_MARGINS[standing] * waitMs + WRITE_MARGIN * (writeMs + lagMs);
  return neededMs <= Math.min(leftMs - transitMs, isQueueing ? patienceLeftMs : Infinity);
}
