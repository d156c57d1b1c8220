// The rule that sizes a Fleet. docs/autoscaling.md explains it, and bench/demand compares it with a Buffer.
import type { SizeReason } from '../model/fleet.js';

/** How many standard deviations of chance the spare servers cover. */
const MARGIN = 4;
/** A small count strays further upwards than its standard deviation says, by this many calls. */
const SKEW = (MARGIN ** 2 - 1) / 6;
/** A Fleet loses about two thirds of its surplus in this time. */
const SHRINK_SECONDS = 30;

/** Calls count in servers: a seat is a share of one. */
export interface SizingInputs {
  /** The Fleet's size now. */
  readonly replicas: number;
  /** Its Allocated and Reserved servers. */
  readonly inUse: number;
  readonly waiting: number;
  readonly demandPerSecond: number;
  /** How much of a server a usual call takes. Many small calls vary less than a few large ones. */
  readonly usualShare: number;
  /** How long a new server takes to become Ready. */
  readonly startUpSeconds: number;
  /** How long it is until the Fleet is sized again. */
  readonly syncSeconds: number;
  /** False while some demand may be unknown. */
  readonly mayShrink: boolean;
  readonly minReplicas: number;
  readonly maxReplicas: number;
}

function neededFor({ inUse, waiting, demandPerSecond, usualShare, startUpSeconds, syncSeconds }: SizingInputs): number {
  // A server that the next sync orders is Ready only after both.
  const expected = demandPerSecond * (startUpSeconds + syncSeconds);
  const margin = expected > 0 ? MARGIN * Math.sqrt(expected * usualShare) + SKEW * usualShare : 0;
  return inUse + Math.ceil(waiting + expected + margin);
}

/** How many servers a Fleet should have, those in use included. */
export function sizeFor(inputs: SizingInputs): number {
  const needed = neededFor(inputs);
  const surplus = Math.max(0, inputs.replicas - needed);
  const kept = inputs.mayShrink ? Math.floor(surplus * Math.exp(-inputs.syncSeconds / SHRINK_SECONDS)) : surplus;
  return Math.min(Math.max(needed + kept, inputs.minReplicas), inputs.maxReplicas);
}

/** What sets that size. */
export function reasonFor(inputs: SizingInputs): SizeReason {
  const [needed, size] = [neededFor(inputs), sizeFor(inputs)];
  if (size <= needed) return size < needed ? 'maximum' : 'demand';
  if (size === inputs.minReplicas) return 'minimum';
  return inputs.mayShrink ? 'shrinking' : 'held';
}
