import type { Call, GrantCall } from '../allocator/allocator.js';
import type { UsherError } from '../protocol/errors.js';
import type { Failure } from './failures.js';
import type { Hop } from './hop.js';

/** One hop to a cluster. */
export interface Stop {
  /** For the reply. */
  readonly cluster: string;
  /** For messages. */
  readonly label: string;
  readonly hop: Hop;
}

/** A cluster that can hold a key. Any of its hops speaks for it. */
export interface Place extends Omit<Stop, 'hop'> {
  readonly hops: readonly Hop[];
  /** Why it cannot be asked, if so. */
  readonly problem?: string | undefined;
}

/** Where one Allocate call may go, as things stand. */
export interface Itinerary {
  readonly order: readonly Stop[];
  /** Where its key's grant may be besides. */
  readonly others: readonly Stop[];
  /** The clusters that it is meant for, and cannot go to. */
  readonly refusals: readonly Failure[];
  /** The order of selectors holds over all of them. */
  readonly isPool: boolean;
  /** The answer, unless its key has a grant, for a call that is meant for no cluster at all. */
  readonly nowhere?: UsherError | undefined;
}

export interface RemoteTimeouts {
  readonly eachMs: number;
  readonly totalMs: number;
}

/** The clusters that a call can reach: those of its namespace's policies, or the cluster set. Each method may throw an UsherError. */
export interface Scope {
  readonly timeouts: RemoteTimeouts;
  /** Whether surveys ask which selector has a match, and hops take part in the order of selectors. */
  readonly asksForMatches: boolean;
  /** Resolves once the clusters are known. Undefined if they are. */
  untilKnown(call: Pick<Call, 'deadline' | 'signal'>): Promise<void> | undefined;
  /** Calls with one `seed` get one order. */
  itineraryFor(call: Call, seed: string): Itinerary;
  placesFor(call: GrantCall): readonly Place[];
  /** Why "not found" or "no capacity" from these clusters is not the whole truth, if so. */
  doubtAfter(asked: readonly Pick<Stop, 'label'>[]): string | undefined;
}
