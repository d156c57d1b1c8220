import { compareText } from '../../base/collections.js';
import { unavailable } from '../../protocol/errors.js';
import type { Hold } from '../../ledger/grants.js';
import { callsHolding, isMarkedFirst } from '../../ledger/holders.js';
import { idOf, type GameServer } from '../../model/game-server.js';
import type { KeyedGrant } from '../../model/ledger-types.js';

/** "backup": the list that followed a restore, which may have lost what has happened since. */
export type SeenIn = 'watch' | 'list' | 'backup';

/** A keyed grant that the watch has shown to exist. */
export interface WatchedGrant {
  readonly key: string;
  readonly serverId: string;
  readonly origin: string;
  record: KeyedGrant;
  /** Lower was written earlier. Grants first seen in one list share a rank, because a list has no order. */
  readonly rank: number;
  /** The watch showed it arriving while its key held no other grant. Only then may its owner answer without a pin. */
  readonly cameFirst: boolean;
  readonly seenIn: SeenIn;
}

export interface KeyListener {
  arrived(watched: WatchedGrant): void;
  left(watched: WatchedGrant): void;
  /** The game has confirmed it, or its confirmation was stored. */
  confirmed(watched: WatchedGrant): void;
  /** A grant arrived second. Every replica that watched knows that its owner will never answer with it unpinned. */
  duplicated(watched: WatchedGrant): void;
}

export const keyOf = (namespace: string, keyHash: string): string => `${namespace}/${keyHash}`;

/** Copies of a call on several replicas can leave several grants for a moment. */
export const UNDECIDED = unavailable('the idempotency-key has two grants, and which came first is not known yet');
/** How soon a call looks again at a key whose grants are changing. */
export const RECHECK_MS = 50;

export const holdOn = ({ origin, record }: WatchedGrant, holder: string): Hold & { holder: string } => ({
  origin,
  serial: record.serial,
  holder,
  effects: record.effects,
});

/**
 * The grants of each idempotency key, in the order in which they were written. Only the watch feeds it, never the
 * reply to a write, so every replica that watched the same stretch draws the same conclusions.
 */
export class KeyIndex {
  private readonly byKey = new Map<string, WatchedGrant[]>();
  private readonly byServer = new Map<string, Map<number, WatchedGrant>>();
  private rank = 0;
  private listRank = 0;
  private readonly followers = new Map<string, Set<() => void>>();

  constructor(private readonly listener: KeyListener) {}

  /** Earliest first. */
  grantsOf(key: string): readonly WatchedGrant[] {
    return this.byKey.get(key) ?? [];
  }

  /** The grant that every caller of the key must get, or undefined if that cannot be told yet. */
  winnerOf(key: string): WatchedGrant | undefined {
    const grants = this.grantsOf(key);
    const [first] = grants;
    const tied = grants.filter(({ rank }) => rank === first?.rank);
    if (tied.every(({ serverId }) => serverId === first?.serverId)) return first;
    // Only a winner is ever pinned.
    const pinned = tied.find(({ record }) => callsHolding(record).length > 1);
    if (pinned || !tied.every(({ record }) => isMarkedFirst(record))) return pinned;
    // Each was answered, so no owner will step back.
    return tied.sort((a, b) => compareText(a.serverId, b.serverId))[0];
  }

  /** Calls `wake` whenever one of the key's grants comes, goes or is confirmed. Returns a function that stops that. */
  follow(key: string, wake: () => void): () => void {
    const wakes = this.followers.get(key) ?? new Set();
    this.followers.set(key, wakes.add(wake));
    return () => {
      if (wakes.delete(wake) && wakes.size === 0) this.followers.delete(key);
    };
  }

  startList(): void {
    this.listRank = ++this.rank;
  }

  update(server: GameServer, seenIn: SeenIn): void {
    const listed = seenIn !== 'watch';
    const serverId = idOf(server);
    const before = this.byServer.get(serverId);
    const { keyed = [], origin = '' } = server.ledger ?? {};
    if (!before && keyed.length === 0) return;

    const after = new Map<number, WatchedGrant>();
    const arrivals: KeyedGrant[] = [];
    for (const record of keyed) {
      const known = before?.get(record.serial);
      if (known?.origin !== origin) arrivals.push(record);
      else {
        const { pending } = known.record;
        known.record = record;
        if (pending && (!record.pending || record.pending.isMet !== pending.isMet)) this.tell('confirmed', known);
        after.set(record.serial, known);
      }
    }
    for (const [serial, watched] of before ?? []) if (!after.has(serial)) this.forget(watched);
    for (const record of arrivals) {
      const key = keyOf(server.namespace, record.keyHash);
      const rivals = this.grantsOf(key);
      const rank = listed ? this.listRank : ++this.rank;
      const watched = { key, serverId, origin, record, rank, seenIn, cameFirst: !listed && rivals.length === 0 };
      after.set(record.serial, watched);
      this.byKey.set(key, [...rivals, watched]);
      // A rival from before the last list may have ended unseen, and then this grant is no duplicate.
      if (!listed && rivals.some((rival) => rival.rank > this.listRank)) this.listener.duplicated(watched);
      this.tell('arrived', watched);
    }
    if (after.size > 0) this.byServer.set(serverId, after);
    else this.byServer.delete(serverId);
  }

  serverIds(): string[] {
    return [...this.byServer.keys()];
  }

  remove(serverId: string): void {
    for (const watched of this.byServer.get(serverId)?.values() ?? []) this.forget(watched);
    this.byServer.delete(serverId);
  }

  private forget(watched: WatchedGrant): void {
    const others = this.grantsOf(watched.key).filter((each) => each !== watched);
    if (others.length > 0) this.byKey.set(watched.key, others);
    else this.byKey.delete(watched.key);
    this.tell('left', watched);
  }

  private tell(event: 'arrived' | 'left' | 'confirmed', watched: WatchedGrant): void {
    this.listener[event](watched);
    for (const wake of this.followers.get(watched.key) ?? []) wake();
  }
}
