import sortedBtree from 'sorted-btree';
import { compareServers } from '../../model/ordering.js';
import { tierOf, type Listing, type NodeLoad } from './listing.js';
import type { Query } from './query.js';
import { GAVE_UP, type Found, type Search, type View } from './view.js';

const BTree = sortedBtree.default;
const RUNNERS_UP_PER_NODE = 256;

/** Servers that move through the order together: a node's under Packed, or a single one under Distributed. */
interface Group {
  readonly id: NodeLoad | string;
  readonly members: Listing[];
  rank: Rank | undefined;
}

/** A group's place when it was last sorted. It is a copy, because the tree's keys must not change. */
interface Rank {
  readonly group: Group;
  readonly tier: number;
  readonly allocated: number;
  readonly ready: number;
  readonly head: Listing;
}

const compareNodes = (a: Rank, b: Rank): number => a.tier - b.tier || b.allocated - a.allocated || b.ready - a.ready;

/** A view for Packed, or for Distributed with priorities. Changes only mark a group; the next search re-sorts it. */
export class RankedView implements View {
  size = 0;
  private readonly groups = new Map<Group['id'], Group>();
  private readonly moved = new Set<Group>();
  private readonly ranks = new BTree<Rank, undefined>(
    undefined,
    (a, b) => compareNodes(a, b) || this.compare(a.head, b.head),
  );

  constructor(private readonly query: Query) {}

  replace(before: Listing | undefined, after: Listing | undefined): void {
    const left = before && this.query.matches(before) && this.groupOf(before);
    if (left) {
      left.members.splice(this.positionIn(left, before), 1);
      this.moved.add(left);
      this.size--;
    }
    if (after && this.query.matches(after)) {
      const joined = this.groupOf(after);
      joined.members.splice(this.positionIn(joined, after), 0, after);
      this.moved.add(joined);
      this.size++;
    }
    if (left && left.members.length === 0) this.dissolve(left);
  }

  loadChanged(load: NodeLoad): void {
    const group = this.groups.get(load);
    if (group) this.moved.add(group);
  }

  search({ maxTier, accept, patience = Infinity }: Search): Found | undefined | typeof GAVE_UP {
    this.sort();
    let best: { listing: Listing; rank: Rank } | undefined;
    let refusals = 0;
    for (const rank of this.ranks.keys()) {
      if (rank.tier > maxTier) break;
      // Equally loaded nodes are ordered by their heads, so one of them can still win if the best head was refused.
      if (best && (compareNodes(rank, best.rank) || this.compare(rank.head, best.listing)) > 0) break;
      for (const listing of rank.group.members) {
        if (!accept || accept(listing)) {
          if (!best || this.compare(listing, best.listing) < 0) best = { listing, rank };
          break;
        }
        if (++refusals > patience) return GAVE_UP;
      }
    }
    if (!best) return undefined;
    const { listing, rank } = best;
    return { best: listing, runnersUp: () => this.groupsFrom(rank, accept) };
  }

  private *groupsFrom(first: Rank, accept: Search['accept']): Iterable<readonly Listing[]> {
    for (const { tier, group } of this.ranks.keys(first)) {
      if (tier !== first.tier) return;
      yield accept ? group.members.slice(0, RUNNERS_UP_PER_NODE).filter(accept) : group.members;
    }
  }

  private sort(): void {
    // Every old place goes first: a server that changed nodes could otherwise be the head of two equal ranks.
    for (const { rank } of this.moved) if (rank) this.ranks.delete(rank);
    for (const group of this.moved) {
      const [head] = group.members;
      if (!head) continue;
      const { allocated, ready } = typeof group.id === 'string' ? { allocated: 0, ready: 0 } : group.id;
      group.rank = { group, tier: tierOf(head), allocated, ready, head };
      this.ranks.set(group.rank, undefined);
    }
    this.moved.clear();
  }

  private dissolve(group: Group): void {
    if (group.rank) this.ranks.delete(group.rank);
    this.groups.delete(group.id);
    this.moved.delete(group);
  }

  private groupOf(listing: Listing): Group {
    const id = this.query.criteria.scheduling === 'Packed' ? listing.load : listing.server.name;
    let group = this.groups.get(id);
    if (!group) this.groups.set(id, (group = { id, members: [], rank: undefined }));
    return group;
  }

  private positionIn({ members }: Group, listing: Listing): number {
    let low = 0;
    let high = members.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      const member = members[middle];
      if (member && this.compare(member, listing) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  private compare(a: Listing, b: Listing): number {
    return compareServers(this.query.criteria.priorities, a.server, b.server);
  }
}
