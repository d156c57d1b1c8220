import { regionKey } from '../protocol/pings.js';
import { notRun, quote, UsherError } from '../protocol/errors.js';
import type { ClusterList, PlacedCluster } from './cluster.js';
import { doubtAfter, type Failure } from './failures.js';
import { orderForKey } from './key-order.js';
import { ranksOf, type Placing } from './rank.js';

/** Where one Allocate call may go, as things stand. */
export interface Itinerary<Each> {
  readonly order: readonly Each[];
  /** Where its key's grant may be besides. */
  readonly others: readonly Each[];
  /** The clusters that it is meant for, and cannot go to. */
  readonly refusals: readonly Failure[];
  /** Set if they are one pool, over which the order of steps holds. Otherwise each is tried with all the selectors. */
  readonly ranks?: ReadonlyMap<Each, number>;
  /** Tried before the others of its rank, for a running match only. */
  readonly near?: Each | undefined;
  /** Set if "no capacity" needs the word of every cluster on this list. */
  readonly list?: ClusterList<Each>;
  /** The answer, unless its key has a grant, for a call that is meant for no cluster at all. */
  readonly nowhere?: UsherError | undefined;
}

export interface Preference<Each> extends Placing {
  /** Calls with one seed get one order. */
  readonly seed: string | undefined;
  /** Stands in for the seed of a call that need meet no other. */
  readonly draw: string;
  /** The only clusters to try, if the caller named any. */
  readonly named: readonly string[] | undefined;
  /** Set for a call of which no copy is under way, so that it need meet none: the cluster that it tries first. */
  readonly near: { readonly cluster: Each | undefined } | undefined;
}

export function tooFar(label: string, region: string, { pings, maxPingMs }: Placing): Failure {
  const ping = pings?.get(regionKey(region));
  const why = ping === undefined ? 'not every player has measured it' : `its worst ping is ${ping} ms`;
  const message = `usher-max-ping of ${maxPingMs} ms rules out its region ${quote(region)}: ${why}`;
  const ruledOut = { [`cluster in the region ${quote(region)}: ${why}`]: 1 };
  const shortfalls = [{ selector: 'usher-max-ping', matchedLabels: 0, ruledOut }];
  return [{ label }, new UsherError('NO_CAPACITY', message, { shortfalls })];
}

/** For the clusters of a set, or those behind a client's address. */
export function itineraryOver<Each extends PlacedCluster>(
  known: ClusterList<Each>,
  preference: Preference<Each>,
): Itinerary<Each> {
  const { seed, draw, named, near } = preference;
  const all = orderForKey(known.clusters, seed ?? draw);
  if (named) {
    const meant = [...new Set(named)].flatMap((name) => all.filter((each) => each.name === name));
    const order = meant.some(({ isGone }) => !isGone) ? meant.filter(({ isGone }) => !isGone) : meant;
    const unknown = (label: string): Failure => {
      const only = `no cluster that has answered has that name, only ${all.map((each) => quote(each.label)).join(', ')}`;
      return [{ label }, notRun([only, doubtAfter(all, known)].filter(Boolean).join('; '))];
    };
    const refusals = named.filter((name) => !all.some((each) => each.name === name)).map(unknown);
    return { order, others: all.filter((each) => !order.includes(each)), refusals };
  }
  const distanceOf = (cluster: Each) => (cluster.isServing ? Number(cluster !== near?.cluster) : 2);
  const isAllGone = all.every(({ isGone }) => isGone);
  const present = all.filter(({ isGone }) => isAllGone || !isGone);
  if (near && seed === undefined) present.sort((a, b) => distanceOf(a) - distanceOf(b));
  const ranks = ranksOf(present, ({ place }) => place, preference);
  const refusals = present
    .filter((each) => !ranks.has(each))
    .map(({ label, place }) => tooFar(label, place.region, preference));
  const others = all.filter((each) => !ranks.has(each));
  const nearest = seed === undefined ? undefined : near?.cluster;
  return { order: [...ranks.keys()], others, refusals, ranks, near: nearest, list: known };
}
