// How often the Agones controller asks about a Fleet.

const ASSUMED_SECONDS = 10;
const LONGEST_SECONDS = 300;
const GAPS_KEPT = 6;
/** After a conflict, the controller asks again within 200 ms a few times, and then after 3 s. A sync is 1 s at least. */
const REPEAT_SECONDS = { first: 0.7, later: 3.5 };

export interface Questions {
  /** The time of the last one. */
  readonly at: number;
  /** That one was a repeat, and no sync. */
  readonly isRepeat?: boolean;
  /** The times between the last syncs, the latest first. */
  readonly gaps: readonly number[];
}

/** The longest gap may be an outage, and the short ones repeats that went unnoticed. */
export function syncSecondsOf({ gaps }: Pick<Questions, 'gaps'> = { gaps: [] }): number {
  const [, second = ASSUMED_SECONDS] = gaps.toSorted((a, b) => b - a);
  return Math.min(second, LONGEST_SECONDS);
}

export function askedAgain(before: Questions | undefined, at: number): Questions {
  if (!before) return { at, gaps: [] };
  const gap = at - before.at;
  const later = Math.min(REPEAT_SECONDS.later, 0.9 * syncSecondsOf(before));
  const isRepeat = gap < Math.max(REPEAT_SECONDS.first, before.isRepeat ? later : 0);
  return { at, isRepeat, gaps: isRepeat ? before.gaps : [gap, ...before.gaps.slice(0, GAPS_KEPT - 1)] };
}
