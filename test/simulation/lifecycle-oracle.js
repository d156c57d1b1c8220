import { hashKey } from '../../dist/ledger/hash.js';
import { idOf } from '../../dist/model/game-server.js';

const EARLIEST_LAPSE_MS = 2000;
const LATEST_LAPSE_MS = 10_000;
/** A give-back has no deadline and no call, so it must heed whoever came in this long before it. */
const SIDECAR_DELAY_MS = 1000;

export const valuesOf = (server, list) => server.lists.get(list)?.values ?? [];
const grantId = (server, serial) => `${idOf(server)} #${serial}`;

/** Judges what Usher stores against what matchmakers were told and what games really did. */
export class LifecycleOracle {
  breaches = [];
  /** How often each kind of ending came about. */
  seen = {};
  /** How many matches began. */
  matches = 0;
  /** Servers that must stay for the rest of their match, though they may look empty. */
  kept = new Set();
  /** Servers that had nobody inside when their last grant was undone, and stayed Allocated. */
  #leftEmpty = new Set();
  /** Servers whose game set its label when the grant was about to lapse, or had. */
  loadedLate = new Set();
  #inMatch = new Set();
  /** Servers onto which an old copy of the ledger was written, after which nothing lapses. */
  overwritten = new Set();
  /** Every keyed grant that was stored, by server and serial. */
  #grants = new Map();
  #releasedAt = new Map();

  constructor(cluster, games, { isCalm }) {
    Object.assign(this, { cluster, games, isCalm });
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

  /** Servers that Usher emptied and could not end. It may not where the game had left seats, or has loaded a map late. */
  get leaked() {
    const isHeld = (id) => this.games.get(id).inside.size > 0 || this.standing.some(({ serverId }) => serverId === id);
    return [...this.#leftEmpty].filter((id) => !isHeld(id) && !this.kept.has(id) && !this.loadedLate.has(id));
  }

  /** The matchmaker has sent the party away, and is about to release its key. */
  releasing(key) {
    this.#releasedAt.set(hashKey(key), performance.now());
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
    if (before.state !== 'Allocated') return;
    const id = idOf(after);
    const now = performance.now();
    const grants = (before.ledger?.keyed ?? []).flatMap(({ serial }) => this.#grants.get(grantId(after, serial)) ?? []);
    const settled = grants.filter(({ endedAt, settledAt }) => endedAt === now || settledAt === now);
    const releaseOf = (grant) => this.#releasedAt.get(grant.keyHash);
    for (const grant of settled.filter(({ endedAt }) => endedAt !== undefined)) {
      if (grant.confirmedBy && grant.isTold && releaseOf(grant) === undefined)
        this.breaches.push(`${grant.id} was undone, though confirmed`);
    }

    // Whoever came in after the call or the deadline may be too late for any sidecar.
    const dueAt = (grant) => Math.min(releaseOf(grant) ?? Infinity, grant.deadline, now - SIDECAR_DELAY_MS);
    const heededUntil = Math.min(now - SIDECAR_DELAY_MS, ...settled.map(dueAt));
    const { inside } = this.games.get(id);
    for (const [player, since] of inside) {
      const wasListed = valuesOf(before, 'players').includes(player);
      const isRecorded = wasListed && !valuesOf(before, 'expected').includes(player);
      const isOut = after.state === 'Shutdown' || (wasListed && !valuesOf(after, 'players').includes(player));
      if (!isOut) continue;
      inside.delete(player);
      if (isRecorded || since <= heededUntil)
        this.breaches.push(`${id} went to ${after.state} without ${player}, who was inside`);
      else this.note('a player came too late');
    }
    if (after.state === 'Shutdown' && this.kept.has(id))
      this.breaches.push(`${id} was shut down, though it was to be kept`);
    const hasEndedLast = after.ledger.keyed.length === 0 && before.ledger?.keyed.length > 0;
    if (after.state === 'Allocated' && hasEndedLast && inside.size === 0 && !this.games.get(id).sidecar.hasLeftPlayers)
      this.#leftEmpty.add(id);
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
      .filter((server) => !this.overwritten.has(idOf(server)))
      .map((server) => `${idOf(server)} still expects ${valuesOf(server, 'expected')}`);
    return [...this.breaches, ...pending, ...miscounted, ...awaited];
  }

  #follow(type, server) {
    const now = performance.now();
    const serverId = idOf(server);
    const isInMatch = type === 'changed' && server.state === 'Allocated';
    if (isInMatch && !this.#inMatch.has(serverId)) this.matches++;
    this.#inMatch[isInMatch ? 'add' : 'delete'](serverId);
    if (!isInMatch) this.#leftEmpty.delete(serverId);
    if (server.state === 'Ready') this.kept.delete(serverId);
    // An old copy says nothing about what stands.
    if (server.hasCopiedLedger) return;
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
  }
}
