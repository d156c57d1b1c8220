import { idOf } from '../../dist/model/game-server.js';

/** How long after a fault its effects may still be felt. */
const RECOVERY_MS = 10_000;
/** With nothing wrong, a call that does not ask to wait ends within this. */
const PROMPT_MS = 1500;
/** A retry may wait this long for its key to show. */
const RETRY_MS = 1500;
/** A call ends up to this long before its deadline. */
const HEAD_START_MS = 101;
/** What a write may take on a bad network. */
const SLOW_WRITE_MS = 400;
const MOST_SERVERS_PER_CALL = 3;

export const hasRoom = ({ state, labels, counters }) =>
  state === 'Ready' ||
  (state === 'Allocated' &&
    labels.get('kind') === 'shared' &&
    counters.get('players').count < counters.get('players').capacity);

/** Judges each call by what was really in the store, and by the faults that its replica met. */
export class Oracle {
  verdicts = [];
  /** For each server with room, since when it has had room without a break. */
  #roomSince = new Map();
  #callers = new Map();

  constructor(cluster) {
    this.cluster = cluster;
    cluster.servers.listeners.add(({ type, item }) => this.#follow(type, item));
  }

  restored() {
    this.#roomSince.clear();
    for (const server of this.cluster.servers.items.values()) this.#follow('changed', server);
  }

  /** Every request sets a label that has its caller's name. */
  landed(before, after) {
    for (const label of after.labels.keys()) {
      if (!before.labels.has(label)) this.#callers.get(label)?.servers.add(idOf(after));
    }
  }

  /** Returns a function to call with the call's error, or with nothing if it succeeded. */
  began(call) {
    const { caller, store, waitMs, isRetry } = call;
    if (!this.#callers.has(caller)) this.#callers.set(caller, { calls: 0, servers: new Set() });
    this.#callers.get(caller).calls++;
    const start = { at: performance.now(), cursor: store.cursor, restores: store.listedAfterRestores };

    return (error) => {
      const ms = performance.now() - start.at;
      const hadTrouble = store.lastTroubleIn(call.namespace) > start.at - RECOVERY_MS;
      const problem =
        !hadTrouble && ms > PROMPT_MS + Math.max(waitMs, isRetry ? RETRY_MS : 0)
          ? 'nothing held it up'
          : error && this.#problemWith(error, call, start, hadTrouble);
      const outcome = error ? `${error.code} (${error.message})` : 'a server';
      if (problem) this.verdicts.push(`${caller} got ${outcome} after ${ms} ms, but ${problem}`);
    };
  }

  overreach() {
    return [...this.#callers]
      .filter(([, { calls, servers }]) => servers.size > calls * MOST_SERVERS_PER_CALL)
      .map(([caller, { calls, servers }]) => `${caller} changed ${servers.size} servers in ${calls} calls`);
  }

  #problemWith({ code, message }, call, start, hadTrouble) {
    const { roundTripMs, lagMs } = call.store.link;
    const leftMs = call.timeoutMs - (performance.now() - start.at);
    const isTooLateToWrite =
      leftMs < HEAD_START_MS + 1.5 * ((hadTrouble ? SLOW_WRITE_MS : roundTripMs) + (call.idempotencyKey ? lagMs : 0));
    const isAtDeadline = performance.now() - start.at >= call.timeoutMs - HEAD_START_MS;
    switch (code) {
      case 'NO_CAPACITY':
        return this.#overlooked(call, start);
      case 'CANCELLED':
        return call.signal.aborted ? undefined : 'its caller had not left';
      case 'DEADLINE_EXCEEDED':
      case 'ABORTED':
        return isAtDeadline || (code === 'ABORTED' && isTooLateToWrite) ? undefined : 'it had time left';
      case 'UNAVAILABLE':
        if (message.startsWith('overloaded') && isTooLateToWrite) return undefined;
        // A keyed call that is short of time is told that the watch was too late for it.
        return hadTrouble || call.hasCrashed() || (isAtDeadline && call.timeoutMs < PROMPT_MS)
          ? undefined
          : 'nothing was wrong in its namespace';
      default:
        return 'no call deserves that';
    }
  }

  /** A server that had room throughout the call, and that the replica knew of, or knew that it might have missed. */
  #overlooked({ namespace, kind, store }, start) {
    const isViewLost = start.restores < this.cluster.restores;
    for (const [id, { server, at }] of this.#roomSince) {
      if (server.namespace !== namespace || server.labels.get('kind') !== kind || at >= start.at) continue;
      if (isViewLost ? store.isContradicted : Number(server.version) <= start.cursor) return `${id} had room`;
    }
    return undefined;
  }

  #follow(type, server) {
    if (type === 'deleted' || !hasRoom(server)) this.#roomSince.delete(idOf(server));
    else if (!this.#roomSince.has(idOf(server))) this.#roomSince.set(idOf(server), { server, at: performance.now() });
  }
}
