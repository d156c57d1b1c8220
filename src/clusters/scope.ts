import type { Allocation, Call, CallContext } from '../allocator/allocator.js';
import type { Cluster, ClusterList } from '../routing/cluster.js';
import type { Itinerary } from '../routing/itinerary.js';
import type { Place } from '../routing/rank.js';

/** What a replica knows of the cluster that it is in. */
export interface Home {
  readonly name: string;
  /** Empty until it is known. */
  readonly id: string;
  readonly place: Place;
}

export interface Asking extends CallContext {
  /** The Allocate call that a survey or a dry run is about. */
  readonly match?: Pick<Call, 'request' | 'options'> | undefined;
}

/** A cluster as a replica reaches it: its own, another of its set, or one endpoint of a policy. */
export interface ReachableCluster extends Cluster<Asking> {
  /** It is this replica's own cluster. */
  readonly isHere?: boolean;
  /** Where it moves a call to. */
  readonly namespace?: string | undefined;
  /** Rejects with an UsherError, by the call's deadline. `isLast` says that no other cluster would be tried. */
  allocate(call: Call, isLast: boolean): Promise<Allocation>;
}

export interface RemoteTimeouts {
  readonly eachMs: number;
  readonly totalMs: number;
}

/** The clusters that a call can reach: those of its namespace's policies, or the cluster set. Each method may throw an UsherError. */
export interface Scope {
  readonly timeouts: RemoteTimeouts;
  /** Whether surveys ask which selector has a match. */
  readonly asksForMatches: boolean;
  /** Resolves once the clusters are known. Undefined if they are. */
  untilKnown?(context: CallContext, needsAll?: boolean): Promise<void> | undefined;
  /** Calls with one seed get one order. `draw` stands in for a call that has none. */
  itineraryFor(call: Call, draw: string): Itinerary<ReachableCluster>;
  /** For any call but Allocate. */
  listFor(request: { namespace?: string }, context: CallContext): ClusterList<Cluster<Asking>>;
}
