import { idOf } from '../../dist/allocation/game-server.js';
import { hashKey } from '../../dist/allocation/hash.js';

const EARLIEST_LAPSE_MS = 2000;
const LATEST_LAPSE_MS = 10_000;

export const valuesOf = (server, list) => server.lists.get(list)?.values ?? [];
const grantId = (server, serial) => `${idOf(server)} #${serial}`;

/** Judges what Usher stores against what matchmakers were told and what games really did. */
export class LifecycleOracle {
  breaches = [];
  /** How often each kind of ending came about. */
  seen = {};
  /** By server, the players who are really in its game. */
  #inside = new Map();
  /** Every keyed grant that was stored, by server and serial. */
  #grants = new Map();
  #released = new Set();

  constructor(cluster, { isCalm }) {
    Object.assign(this, { cluster, isCalm });
    cluster.servers.listeners.add(({ type, item }) => this.#follow(type, item));
  }

  /** The key's grants that stand, on one server or on any. */
  grantsOf(key, serverId) {
    const keyHash = hashKey(key);
    return this.standing.filter(
      (grant) => grant.keyHash === keyHash && (serverId ?? grant.serverId) === grant.serverId,
    );
  }

  get standing() {
    return [...this.#grants.values()].filter(({ endedAt }) => endedAt === undefined);
  }

  /** The grant that an answer about this version of a server speaks of. */
  told(key, server) {
    const record = server.ledger.keyed.findLast(({ keyHash }) => keyHash === hashKey(key));
    const all = server.ledger.keyed.filter(({ keyHash }) => keyHash === hashKey(key));
    const grant = all.length === 1 ? this.#grants.get(grantId(server, record.serial)) : undefined;
    return grant && Object.assign(grant, { isTold: true });
  }

  inside(serverId) {
    if (!this.#inside.has(serverId)) this.#inside.set(serverId, new Set());
    return this.#inside.get(serverId);
  }

  /** The matchmaker has sent the party away, and is about to release its key. */
  releasing(key, players) {
    this.#released.add(hashKey(key));
    for (const inside of this.#inside.values()) for (const player of players) inside.delete(player);
  }

  note(what) {
    this.seen[what] = (this.seen[what] ?? 0) + 1;
  }

  lapsed(serverId, { serial }, result) {
    const grant = this.#grants.get(`${serverId} #${serial}`);
    this.note(`lapse: ${result.outcome}`);
    if (result === 'failed') this.breaches.push(`the lapse of ${grant.id} was given up`);
    if (grant.confirmedBy) this.breaches.push(`${grant.id} lapsed, though ${grant.confirmedBy} had confirmed it`);
    if (grant.lapses++ > 0) this.breaches.push(`${grant.id} lapsed twice`);
    if (grant.settledAt < grant.deadline + EARLIEST_LAPSE_MS) this.breaches.push(`${grant.id} lapsed early`);
  }

  /** One of Usher's writes. */
  landed(before, after) {
    const lost = [...this.inside(idOf(after))].filter(
      (player) => after.state === 'Shutdown' || (after.lists.size > 0 && !valuesOf(after, 'players').includes(player)),
    );
    if (lost.length > 0) this.breaches.push(`${idOf(after)} went to ${after.state} without ${lost}, who were inside`);
    if (before.state !== 'Allocated') return;
    for (const { serial } of before.ledger?.keyed ?? []) {
      const grant = this.#grants.get(grantId(after, serial));
      const isOwed = grant?.confirmedBy && grant.isTold && !this.#released.has(grant.keyHash);
      if (isOwed && grant.endedAt !== undefined) this.breaches.push(`${grant.id} was undone, though confirmed`);
    }
  }

  /** Once all has settled. */
  finalBreaches() {
    const pending = this.standing
      .filter(({ settledAt }) => settledAt === undefined)
      .map(({ id }) => `${id} is still pending`);
    const miscounted = [...this.cluster.servers.items.values()]
      .filter((server) => server.state === 'Allocated' && server.lists.size > 0)
      .filter((server) => Number(server.counters.get('players').count) !== valuesOf(server, 'players').length)
      .map(
        (server) => `${idOf(server)} counts ${server.counters.get('players').count} for ${valuesOf(server, 'players')}`,
      );
    const awaited = [...this.cluster.servers.items.values()]
      .filter((server) => server.state === 'Allocated' && valuesOf(server, 'expected').length > 0)
      .map((server) => `${idOf(server)} still expects ${valuesOf(server, 'expected')}`);
    return [...this.breaches, ...pending, ...miscounted, ...awaited];
  }

  #follow(type, server) {
    const now = performance.now();
    const serverId = idOf(server);
    const isInMatch = type === 'changed' && server.state === 'Allocated';
    const records = new Map(
      (isInMatch ? (server.ledger?.keyed ?? []) : []).map((each) => [grantId(server, each.serial), each]),
    );
    for (const [id, { keyHash, pending }] of records) {
      const deadline = now + (pending?.withinMs ?? Infinity);
      if (!this.#grants.has(id)) this.#grants.set(id, { id, serverId, keyHash, deadline, lapses: 0 });
    }
    for (const grant of this.standing.filter((each) => each.serverId === serverId)) {
      if (!records.has(grant.id)) grant.endedAt = now;
      if (records.get(grant.id)?.pending || grant.settledAt !== undefined) continue;
      grant.settledAt = now;
      if (this.isCalm && now > grant.deadline + LATEST_LAPSE_MS)
        this.breaches.push(`${grant.id} outlived its deadline`);
    }
    if (
      isInMatch &&
      server.lists.size > 0 &&
      server.counters.get('players').count < valuesOf(server, 'players').length
    ) {
      this.breaches.push(`${serverId} counts fewer than ${valuesOf(server, 'players')}`);
    }
  }
}
