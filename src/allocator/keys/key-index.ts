import { idOf, type GameServer } from '../../allocation/game-server.js';
import type { Hold } from '../../allocation/grants.js';
import type { KeyedGrant } from '../../allocation/ledger.js';

/** A keyed grant that the watch has shown to exist. */
export interface Sighting {
  readonly key: string;
  readonly serverId: string;
  readonly origin: string;
  record: KeyedGrant;
  /** Lower was written earlier. Grants first seen in one list share a rank, because a list has no order. */
  readonly rank: number;
  /** The watch showed it arriving while its key held no other grant. Only then may its owner answer without a pin. */
  readonly cameFirst: boolean;
}

export interface KeyListener {
  arrived(sighting: Sighting): void;
  left(sighting: Sighting): void;
  /** A grant arrived second. Every replica that watched knows that its owner will never answer with it unpinned. */
  duplicated(sighting: Sighting): void;
}

export const keyOf = (namespace: string, keyHash: string): string => `${namespace}/${keyHash}`;

export const holdOn = ({ origin, record }: Sighting, holder: string): Hold & { holder: string } => ({
  origin,
  serial: record.serial,
  holder,
  effects: record.effects,
});

/**
 * The grants of each idempotency key, in the order in which they were written. Only the watch watches it, never the
 * reply to a write, so every replica that watched the same stretch draws the same conclusions.
 */
export class KeyIndex {
  private readonly byKey = new Map<string, Sighting[]>();
  private readonly byServer = new Map<string, Map<number, Sighting>>();
  private rank = 0;
  private listRank = 0;

  constructor(private readonly listener: KeyListener) {}

  /** Earliest first. */
  grantsOf(key: string): readonly Sighting[] {
    return this.byKey.get(key) ?? [];
  }

  /** The grant that every caller of the key must get, or undefined if that cannot be told yet. */
  winnerOf(key: string): Sighting | undefined {
    const grants = this.grantsOf(key);
    const [first] = grants;
    const tied = grants.filter(({ rank }) => rank === first?.rank);
    // Only a winner is ever pinned.
    return tied.every(({ serverId }) => serverId === first?.serverId)
      ? first
      : tied.find(({ record }) => record.holders.length > 1);
  }

  startList(): void {
    this.listRank = ++this.rank;
  }

  update(server: GameServer, listed: boolean): void {
    const serverId = idOf(server);
    const before = this.byServer.get(serverId);
    const { keyed = [], origin = '' } = server.ledger ?? {};
    if (!before && keyed.length === 0) return;

    const after = new Map<number, Sighting>();
    const arrivals: KeyedGrant[] = [];
    for (const record of keyed) {
      const known = before?.get(record.serial);
      if (known?.origin !== origin) arrivals.push(record);
      else {
        known.record = record;
        after.set(record.serial, known);
      }
    }
    for (const [serial, sighting] of before ?? []) if (!after.has(serial)) this.forget(sighting);
    for (const record of arrivals) {
      const key = keyOf(server.namespace, record.keyHash);
      const rivals = this.grantsOf(key);
      const rank = listed ? this.listRank : ++this.rank;
      const sighting = { key, serverId, origin, record, rank, cameFirst: !listed && rivals.length === 0 };
      after.set(record.serial, sighting);
      this.byKey.set(key, [...rivals, sighting]);
      // A rival from before the last list may have ended unseen, and then this grant is no duplicate.
      if (!listed && rivals.some((rival) => rival.rank > this.listRank)) this.listener.duplicated(sighting);
      this.listener.arrived(sighting);
    }
    if (after.size > 0) this.byServer.set(serverId, after);
    else this.byServer.delete(serverId);
  }

  serverIds(): string[] {
    return [...this.byServer.keys()];
  }

  remove(serverId: string): void {
    for (const sighting of this.byServer.get(serverId)?.values() ?? []) this.forget(sighting);
    this.byServer.delete(serverId);
  }

  private forget(sighting: Sighting): void {
    const others = this.grantsOf(sighting.key).filter((each) => each !== sighting);
    if (others.length > 0) this.byKey.set(sighting.key, others);
    else this.byKey.delete(sighting.key);
    this.listener.left(sighting);
  }
}
