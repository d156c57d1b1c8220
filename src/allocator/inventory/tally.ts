import { isReachable } from '../../model/game-server.js';
import { matchesLabels, type Requirement } from '../../model/labels.js';
import { Tier, tierOf, type Listing, type ListingIndex } from './listing.js';

export function addTo<K>(counts: Map<K, number>, key: K, amount: number): void {
  const count = (counts.get(key) ?? 0) + amount;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
}

export type Condition = 'fine' | 'deleting' | 'closed' | 'unreachable' | 'outdated' | 'nodeNotReady';

function conditionOf(listing: Listing): Condition {
  if (listing.server.deleting) return 'deleting';
  if (listing.server.isClosed) return 'closed';
  if (!isReachable(listing.server)) return 'unreachable';
  if (listing.outdated) return 'outdated';
  return tierOf(listing) === Tier.notReady ? 'nodeNotReady' : 'fine';
}

/** Counts the servers that have some labels, by state and condition, so that "no capacity" is explained without a scan. */
export class Tally implements ListingIndex {
  readonly size = 0;
  readonly byState = new Map<string, Map<Condition, number>>();

  constructor(private readonly labels: readonly Requirement[]) {}

  replace(before: Listing | undefined, after: Listing | undefined): void {
    if (before) this.count(before, -1);
    if (after) this.count(after, 1);
  }

  private count(listing: Listing, amount: number): void {
    const { labels, state } = listing.server;
    if (!matchesLabels(this.labels, labels)) return;
    let conditions = this.byState.get(state);
    if (!conditions) this.byState.set(state, (conditions = new Map<Condition, number>()));
    addTo(conditions, conditionOf(listing), amount);
  }
}
