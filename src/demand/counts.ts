// What replicas tell each other about unserved calls. Servers that were taken show on every replica's own watch.
import type { Answer } from './fleet-history.js';

/** One unserved call's demand on one Fleet. */
export interface Count {
  /** As namespace/name. */
  readonly fleet: string;
  /** The same for every copy of a call, wherever it arrives. */
  readonly id: number;
  /** Of a server. */
  readonly share: number;
  /** Only calls of one group can share a server. */
  readonly group?: number;
  /** The hash of its key, as in a ledger. Without one, it may be another call's repeat. */
  readonly key?: string;
  /** Tells one refusal of a key from its next. It is 0 or absent for a call that waits, or that was served elsewhere. */
  readonly refusal?: number;
}

export interface Counts {
  /** Its sender, which replaces the `waiting` that it sent before. */
  readonly replica: string;
  /** Those that were refused in the last few seconds, so that a lost report loses nothing. */
  readonly calls: readonly Count[];
  readonly waiting: readonly Count[];
}

/** Between the replicas of one cluster. An answer's `at` is in seconds before now. */
export interface ReplicaReport extends Counts {
  readonly answers: readonly (readonly [fleet: string, answer: Answer])[];
}

export const REPORT_EVERY_SECONDS = 1;
/** A report is repeated for this long, and a sender that is silent for longer counts as gone. */
export const REPORT_LASTS_SECONDS = 4;
/** More calls than one replica can refuse while a report lasts, and as many as may wait there. */
export const MOST_COUNTS = 10_000;

/** The calls that others are yet to be told of. */
export class RecentCounts {
  private counts: { readonly count: Count; readonly at: number }[] = [];

  add(count: Count, now: number): void {
    if (this.counts.push({ count, at: now }) > 2 * MOST_COUNTS) this.counts = this.counts.slice(-MOST_COUNTS);
  }

  read(now: number): Count[] {
    this.counts = this.counts.filter(({ at }) => now - at < REPORT_LASTS_SECONDS).slice(-MOST_COUNTS);
    return this.counts.map(({ count }) => count);
  }
}
