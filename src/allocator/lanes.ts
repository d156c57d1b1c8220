import { quickHash } from '../allocation/hash.js';
import type { Listing } from '../inventory/listing.js';
import type { Found } from '../inventory/view.js';

const ACTIVE_FOR_MS = 2000;
/** A burst after a short lull should not have to find its peers again by colliding with them. */
const REMEMBERED_FOR_MS = 5000;
const CROWDED_CLAIMS = 4;
const CROWDED_LOSSES = 3;
const NODES_CONSIDERED_PER_LANE = 8;
const PART_USED_NODES_PER_LANE = 2;

/**
 * Keeps replicas from reaching for the same server, with no coordination: each sees the others' names in its watch,
 * and all compute the same owner for a node or server from those names. Only the order among matches bends.
 */
export class Lanes {
  private readonly peers = new Map<string, { readonly seed: number; seenAt: number }>();
  private readonly seed: number;
  private losses: number[] = [];

  constructor(private readonly replica: string) {
    this.seed = quickHash(replica);
  }

  /** This replica and the peers that wrote lately. */
  get count(): number {
    return 1 + this.peersWithin(ACTIVE_FOR_MS).length;
  }

  sawWriteBy(replica: string): void {
    if (replica === this.replica) return;
    const peer = this.peers.get(replica) ?? { seed: quickHash(replica), seenAt: 0 };
    peer.seenAt = performance.now();
    this.peers.set(replica, peer);
  }

  lostRace(): void {
    this.losses = [performance.now(), ...this.losses.slice(0, CROWDED_LOSSES - 1)];
  }

  /** `claims` is how many of this replica's grants are not yet written. */
  choose({ best, runnersUp }: Found, byNode: boolean, claims: number): Listing {
    const losing = performance.now() - (this.losses[CROWDED_LOSSES - 1] ?? -Infinity) < ACTIVE_FOR_MS;
    const crowded = claims >= CROWDED_CLAIMS || losing;
    const peers = this.peersWithin(crowded ? REMEMBERED_FOR_MS : ACTIVE_FOR_MS);
    if (peers.length === 0 || !runnersUp) return best;

    const owns = (name: string) => {
      const mine = quickHash(name, this.seed);
      return peers.every((seed) => quickHash(name, seed) <= mine);
    };
    const lanes = peers.length + 1;
    const passed: (readonly Listing[])[] = [];
    let partUsed = 0;
    for (const group of runnersUp()) {
      const [head] = group;
      if (head && !byNode && owns(head.server.name)) return head;
      if (head && byNode && crowded && owns(head.load.name)) {
        // A node to itself means no conflicts at all, but no empty node is opened while many stand part-used.
        if (head.load.allocated > 0 || partUsed <= PART_USED_NODES_PER_LANE * lanes) return head;
        break;
      }
      if (head && head.load.allocated > 0) partUsed++;
      if (passed.push(group) >= (crowded ? NODES_CONSIDERED_PER_LANE * lanes : 1)) break;
    }

    // The node's owner works from its first server, so guests work from the last, and keep to their own share.
    const guest = passed.find((group) => group.length > 0) ?? [];
    return guest.findLast(({ server }) => owns(server.name)) ?? (crowded ? guest.at(-1) : undefined) ?? best;
  }

  private peersWithin(ms: number): number[] {
    const now = performance.now();
    const seeds: number[] = [];
    for (const [name, { seed, seenAt }] of this.peers) {
      if (now - seenAt > REMEMBERED_FOR_MS) this.peers.delete(name);
      else if (now - seenAt <= ms) seeds.push(seed);
    }
    return seeds;
  }
}
