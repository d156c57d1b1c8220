import { compareText } from '../../base/collections.js';
import { quickHash } from '../../base/hash.js';
import type { GameServer } from '../../model/game-server.js';
import type { Ledger } from '../../model/ledger-types.js';
import type { AllocationRequest } from '../../model/request.js';
import { roomForOthers } from '../../model/sharing.js';
import type { Listing } from '../inventory/listing.js';
import type { Found } from '../inventory/view.js';

const ACTIVE_FOR_MS = 2000;
/** A burst after a short lull should not have to find its peers again by colliding with them. */
const REMEMBERED_FOR_MS = 5000;
const WORKING_FOR_MS = 1000;
const TURN_KEPT_MS = 250;
const NODES_REMEMBERED = 10_000;
const CROWDED_CLAIMS = 4;
const CROWDED_LOSSES = 3;
const GROUPS_CONSIDERED_PER_LANE = 8;
const PART_USED_NODES_PER_LANE = 2;
/** A server with room for this many calls is worth a few conflicts, to have all replicas fill the same one. */
const ROOMY_CALLS = 16;
const ROOMY_SERVERS_OPENED_AT_ONCE = 3;
const NODES_SHARED_WHEN_BEHIND = 3;
const FAVOURITES_CONSIDERED = 64;

interface Circumstances {
  readonly request: AllocationRequest;
  /** How many of this replica's grants are not yet written. */
  readonly claims: number;
  readonly isWatchBehind: boolean;
}

function* flat<T>(groups: Iterable<readonly T[]>): Iterable<T> {
  for (const group of groups) yield* group;
}

function* take<T>(items: Iterable<T>, count: number): Iterable<T> {
  for (const item of items) {
    yield item;
    if (--count === 0) return;
  }
}

/**
 * Keeps replicas from reaching for the same server, with no coordination: each sees the others' names in its watch,
 * and all compute the same owner for a node or server from those names. Only the order among matches bends.
 */
export class Lanes {
  private readonly peers = new Map<string, { readonly seed: number; seenAt: number }>();
  private readonly workers = new Map<string, { readonly replica: string; readonly seenAt: number }>();
  private readonly seed: number;
  private losses: number[] = [];

  constructor(private readonly replica: string) {
    this.seed = quickHash(replica);
  }

  /** This replica and the peers that wrote lately. */
  get count(): number {
    return 1 + this.peersWithin(ACTIVE_FOR_MS).length;
  }

  /** The watch has shown a change to a server, which had `previous` as its ledger. */
  sawChange({ ledger, nodeName }: GameServer, previous: Ledger | undefined): void {
    const [replica, number] = ledger?.writers[0] ?? [];
    const [lastReplica, lastNumber] = previous?.writers[0] ?? [];
    if (replica === undefined || replica === this.replica || (replica === lastReplica && number === lastNumber)) return;
    const peer = this.peers.get(replica) ?? { seed: quickHash(replica), seenAt: 0 };
    peer.seenAt = performance.now();
    this.peers.set(replica, peer);
    this.noteWorker(nodeName, replica);
  }

  lostRace(): void {
    this.losses = [performance.now(), ...this.losses.slice(0, CROWDED_LOSSES - 1)];
  }

  choose({ best, runnersUp }: Found, { request, claims, isWatchBehind }: Circumstances): Listing {
    const isBusy = claims >= CROWDED_CLAIMS;
    const isCrowded = isBusy || this.isLosing;
    const peers = this.peersWithin(isCrowded ? REMEMBERED_FOR_MS : ACTIVE_FOR_MS);
    if (peers.length === 0 || !runnersUp) return best;

    const owns = (name: string) => {
      const mine = quickHash(name, this.seed);
      return peers.every((seed) => quickHash(name, seed) <= mine);
    };
    const lanes = peers.length + 1;
    const shareOut = (count: number) => {
      const first = [...take(flat(runnersUp()), count)].sort((a, b) => compareText(a.server.name, b.server.name));
      return first[peers.filter((seed) => seed < this.seed).length % first.length] ?? best;
    };
    // A server takes about one write a round trip from replicas that cannot see each other's writes.
    if (best.server.state === 'Allocated' && isWatchBehind) {
      const own = isBusy
        ? [...take(flat(runnersUp()), 2 * lanes)].find(({ server }) => this.wroteLast(server))
        : undefined;
      return own ?? shareOut(lanes);
    }
    // In lanes, each replica would open a server of its own. Reaching for the same one, they meet there.
    const mayEachOpen = isBusy && lanes <= ROOMY_SERVERS_OPENED_AT_ONCE;
    if (best.server.state === 'Ready' && !mayEachOpen && roomForOthers(best.server, request) >= ROOMY_CALLS) {
      return isBusy ? shareOut(ROOMY_SERVERS_OPENED_AT_ONCE) : best;
    }
    if (request.scheduling !== 'Packed') {
      const ahead = take(runnersUp(), isCrowded || isWatchBehind ? GROUPS_CONSIDERED_PER_LANE * lanes : 1);
      for (const [head] of ahead) if (head && owns(head.server.name)) return head;
      return best;
    }
    const node = (isWatchBehind ? isBusy : isCrowded) ? this.nodeToItself(runnersUp(), owns, lanes) : undefined;
    if (node?.[0]) {
      this.noteWorker(node[0].load.name, this.replica);
      // Another replica may have come to this node unseen.
      return isWatchBehind ? this.favourite(node) : node[0];
    }
    // Whoever has the node works from its first server, so guests work from the last, and keep to their own share.
    // Behind a lagging watch, the last servers of a node have probably gone already.
    for (const shared of take(runnersUp(), isWatchBehind ? NODES_SHARED_WHEN_BEHIND : 1)) {
      const share = shared.findLast(({ server }) => owns(server.name));
      if (share) return share;
    }
    const [first = []] = runnersUp();
    if (isWatchBehind && first.length > 0) return this.favourite(first);
    return (isCrowded ? first.at(-1) : undefined) ?? best;
  }

  /**
   * Lanes cannot part replicas that all want the one open server, so there they take turns: whoever wrote it longest
   * ago goes first. Returns how many are ahead of this one. Nobody waits for a turn until races are being lost.
   */
  turnsAhead({ state, ledger }: GameServer): number {
    if (state !== 'Allocated' || !ledger || !this.isLosing) return 0;
    const own = ledger.writers.findIndex(([replica]) => replica === this.replica);
    const isActive = (replica: string) =>
      performance.now() - (this.peers.get(replica)?.seenAt ?? -Infinity) < TURN_KEPT_MS;
    return own < 0 ? 0 : ledger.writers.slice(own + 1).filter(([replica]) => isActive(replica)).length;
  }

  /** Also true of a server whose first ledger this replica has only projected. */
  wroteLast({ ledger }: GameServer): boolean {
    return ledger !== undefined && (ledger.writers[0]?.[0] ?? this.replica) === this.replica;
  }

  private get isLosing(): boolean {
    return performance.now() - (this.losses[CROWDED_LOSSES - 1] ?? -Infinity) < ACTIVE_FOR_MS;
  }

  /** The matches on a node on which no other replica is working. Then there are no conflicts at all. */
  private nodeToItself(groups: Iterable<readonly Listing[]>, owns: (name: string) => boolean, lanes: number) {
    let partUsed = 0;
    let spare: readonly Listing[] | undefined;
    for (const group of take(groups, GROUPS_CONSIDERED_PER_LANE * lanes)) {
      const [head] = group;
      if (!head) continue;
      const { name, allocated } = head.load;
      // No empty node is opened while many stand part-used.
      if (allocated === 0 && partUsed > PART_USED_NODES_PER_LANE * lanes) break;
      const worker = this.workerOn(name);
      if (worker === undefined ? owns(name) : worker === this.replica) return group;
      // Of the nodes in others' lanes, the one that its owner will reach last.
      if (worker === undefined && (allocated > 0 || !spare?.[0]?.load.allocated)) spare = group;
      if (allocated > 0) partUsed++;
    }
    return spare;
  }

  /** Each replica goes through the same servers in another order. */
  private favourite(listings: readonly Listing[]): Listing {
    const liking = ({ server }: Listing) => quickHash(server.name, this.seed);
    return listings.slice(0, FAVOURITES_CONSIDERED).reduce((best, each) => (liking(each) > liking(best) ? each : best));
  }

  private noteWorker(node: string, replica: string): void {
    if (this.workers.size > NODES_REMEMBERED) this.workers.clear();
    this.workers.set(node, { replica, seenAt: performance.now() });
  }

  private workerOn(node: string): string | undefined {
    const worker = this.workers.get(node);
    return worker && performance.now() - worker.seenAt < WORKING_FOR_MS ? worker.replica : undefined;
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
