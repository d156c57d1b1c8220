import { notRun, quote, type UsherError } from '../protocol/errors.js';
import type { Cluster, ClusterList } from './cluster.js';
import { doubtAfter, type Failure } from './failures.js';
import { orderForKey } from './key-order.js';

/** Where one Allocate call may go, as things stand. */
export interface Itinerary<Each> {
  readonly order: readonly Each[];
  /** Where its key's grant may be besides. */
  readonly others: readonly Each[];
  /** The clusters that it is meant for, and cannot go to. */
  readonly refusals: readonly Failure[];
  /** The order of selectors holds over all of them. */
  readonly isPool: boolean;
  /** Set if "no capacity" needs the word of every cluster on this list. */
  readonly list?: ClusterList<Each>;
  /** The answer, unless its key has a grant, for a call that is meant for no cluster at all. */
  readonly nowhere?: UsherError | undefined;
}

export interface Preference<Each> {
  /** Calls with one seed get one order. */
  readonly seed: string;
  /** The only clusters to try, if the caller named any. */
  readonly named: readonly string[] | undefined;
  /** Set for a call of which no copy is under way, so that it need meet none: the cluster that it tries first. */
  readonly near: { readonly cluster: Each | undefined } | undefined;
}

/** For the clusters of a set, or those behind a client's address. */
export function itineraryOver<Each extends Cluster>(
  list: ClusterList<Each>,
  { seed, named, near }: Preference<Each>,
): Itinerary<Each> {
  const all = orderForKey(list.clusters, seed);
  if (named) {
    const order = [...new Set(named)].flatMap((name) => all.filter((each) => each.name === name));
    const unknown = (label: string): Failure => {
      const known = `no cluster that has answered has that name, only ${all.map((each) => quote(each.label)).join(', ')}`;
      return [{ label }, notRun([known, doubtAfter(all, list)].filter(Boolean).join('; '))];
    };
    const refusals = named.filter((name) => !all.some((each) => each.name === name)).map(unknown);
    return { order, others: all.filter((each) => !order.includes(each)), refusals, isPool: false };
  }
  const rankOf = (cluster: Each) => (cluster.isServing ? Number(cluster !== near?.cluster) : 2);
  const order = near ? all.toSorted((a, b) => rankOf(a) - rankOf(b)) : all;
  return { order, others: [], refusals: [], isPool: true, list };
}
