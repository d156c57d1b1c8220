// The rule that sizes a Fleet. docs/autoscaling.md explains it, and bench/demand compares it with a Buffer.
import type { FleetLimits } from '../input/read-fleet-limits.js';
import type { SizeReason } from '../model/fleet.js';

/** A Fleet loses about two thirds of its surplus in this time. */
const SHRINK_SECONDS = 30;
/** However steep the rate looks, the spare servers are at most so many times the recent need, and so many more. */
const MOST_SPARE = { times: 1.5, plus: 10 };
/** What refused calls that may be repeats add at most, unless more servers than this were taken lately. */
const MOST_IN_DOUBT = 10;

/** All counts are in servers. The lead time is how long it takes until a server that the next sync orders is Ready. */
export interface Need {
  /** For the callers that wait or keep asking now. */
  readonly unserved: number;
  /** Expected to be needed in one lead time. */
  readonly expected: number;
  /** Games that called Ready again after their match, in the last lead time. */
  readonly returning: number;
  /** For the next of bursts that keep coming. */
  readonly nextRound: number;
  /** Taken or wanted in the last lead time. */
  readonly recent: number;
  /** The same in the last quarter of an hour. */
  readonly lately: number;
  /** For refused calls that may be repeats, if no two were from one caller: now, and expected in one lead time. */
  readonly doubtful: { readonly now: number; readonly expected: number };
  /** In the last start-up time. */
  readonly taken: number;
}

export interface SizingInputs extends FleetLimits, Need {
  /** The Fleet's size now. */
  readonly replicas: number;
  /** Its Allocated and Reserved servers. */
  readonly inUse: number;
  /** The time for which a surplus may shrink. It is 0 while some demand may be unknown. */
  readonly shrinkSeconds: number;
}

export interface Sizing {
  /** Those in use included. */
  readonly size: number;
  /** What the need calls for, whatever the Fleet's limits. */
  readonly wanted: number;
  readonly reason: SizeReason;
}

/** The fewest servers that calls which come by chance exceed with no more than this risk: a Poisson quantile. */
export function spareFor(expected: number, risk: number): number {
  if (!(expected > 0)) return 0;
  const mode = Math.floor(expected);
  const reach = Math.ceil(8 * Math.sqrt(expected)) + 12;
  const lowest = Math.max(0, mode - reach);
  // Each count's chance, but for a factor that they share.
  const weights = [1];
  for (let count = lowest + 1; count <= mode + reach; count++) weights.push(((weights.at(-1) ?? 0) * expected) / count);
  let allowed = risk * weights.reduce((sum, each) => sum + each);
  return lowest + weights.findLastIndex((each) => (allowed -= each) < 0);
}

export function sizeFor(inputs: SizingInputs): Sizing {
  const { inUse, unserved, expected, recent, lately, doubtful, taken, risk, replicas, shrinkSeconds } = inputs;
  // A Fleet that is seldom used would otherwise cost several times its matches.
  const mostSpare = Math.floor(Math.min(MOST_SPARE.times * recent + MOST_SPARE.plus, lately + 1));
  const spareAt = (mean: number) => Math.min(spareFor(Math.min(mean, 2 * mostSpare), risk), mostSpare);
  const withoutReturns = spareAt(expected);
  // Returns lower what is needed on average, and add their own chance to it.
  const returning = Math.min(inputs.returning, expected, mostSpare);
  const withReturns = Math.ceil(spareFor(Math.min(expected, 2 * mostSpare) + returning, risk) - 2 * returning);
  const spare = Math.max(0, Math.min(withoutReturns, withReturns)) + inputs.nextRound;
  const ifDistinct = spareAt(expected + doubtful.expected) - withoutReturns;
  const inDoubt = Math.min(Math.max(doubtful.now, ifDistinct), Math.max(MOST_IN_DOUBT, taken));
  const wanted = inUse + unserved + spare + inDoubt;

  const kept = Math.floor(Math.max(0, replicas - wanted) * Math.exp(-shrinkSeconds / SHRINK_SECONDS));
  const size = Math.min(Math.max(wanted + kept, inputs.minReplicas), inputs.maxReplicas);
  if (size <= wanted) return { size, wanted, reason: size < wanted ? 'maximum' : 'demand' };
  return { size, wanted, reason: size === inputs.minReplicas ? 'minimum' : shrinkSeconds > 0 ? 'shrinking' : 'held' };
}
