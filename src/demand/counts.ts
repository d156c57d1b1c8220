// What replicas tell each other about calls.
import type { Answer } from './fleet-history.js';

/** One call's demand on one Fleet. */
export interface Count {
  /** As namespace/name. */
  readonly fleet: string;
  /** A hash of the Fleet and the call's key, so that copies of a call count once wherever they arrive. */
  readonly id: number;
  /** Of a server. */
  readonly share: number;
}

export interface Counts {
  /** Its sender, which replaces the `waiting` that it sent before. */
  readonly replica: string;
  /** Those of the last few seconds, so that a lost report loses nothing. */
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
/** More calls than one replica can serve while a report lasts, and as many as may wait there. */
export const MOST_COUNTS = 10_000;

const IDS_KEPT_SECONDS = 300;
const MOST_IDS = 50_000;

/** The ids that were seen in the last five to ten minutes, or the last 50,000 or so. */
export class SeenIds {
  private newer = new Set<number>();
  private older = new Set<number>();
  private turnedAt = 0;

  /** False if it had been seen. */
  add(id: number, now: number): boolean {
    if (this.newer.has(id)) return false;
    const isNew = !this.older.has(id);
    if (this.newer.size >= MOST_IDS || now - this.turnedAt > IDS_KEPT_SECONDS) {
      [this.older, this.newer, this.turnedAt] = [this.newer, new Set(), now];
    }
    this.newer.add(id);
    return isNew;
  }
}

/** The calls that others are yet to be told of. */
export class RecentCounts {
  private counts: (Count & { readonly at: number })[] = [];

  add({ fleet, id, share }: Count, now: number): void {
    if (this.counts.push({ fleet, id, share, at: now }) > 2 * MOST_COUNTS)
      this.counts = this.counts.slice(-MOST_COUNTS);
  }

  read(now: number): Count[] {
    this.counts = this.counts.filter(({ at }) => now - at < REPORT_LASTS_SECONDS).slice(-MOST_COUNTS);
    return this.counts.map(({ at, ...count }) => count);
  }
}
