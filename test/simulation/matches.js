import { idOf, LAST_ALLOCATED } from '../../dist/model/game-server.js';

/** One stay of one server in Allocated. */
class Match {
  /** The version of the grant that each caller was told about. */
  holders = new Map();
  isOver = false;
  shutDownByUsher = false;

  constructor(server) {
    Object.assign(this, { id: idOf(server), namespace: server.namespace, kind: server.labels.get('kind') });
  }
}

/** What really happened on each server, and who was told. */
export class Matches {
  all = [];
  current = new Map();
  #byStamp = new Map();
  /** For each caller, the matches that it was told and that were not over by then. */
  #told = new Map();

  constructor(cluster) {
    this.cluster = cluster;
    cluster.servers.listeners.add(({ type, item }) => this.#follow(type, item));
  }

  get callersTold() {
    return this.#told.size;
  }

  /** Returns what is wrong with this answer, if anything. */
  tell(caller, server, keysHold) {
    const { match, version } = this.#byStamp.get(server.annotations.get(LAST_ALLOCATED)) ?? {};
    if (!match) return `${caller} was answered with a write that never landed`;
    match.holders.set(caller, version);
    const live = (this.#told.get(caller) ?? []).filter((earlier) => !earlier.isOver && earlier !== match);
    this.#told.set(caller, [...live, match]);
    return keysHold && live.length > 0 && !match.isOver ? `${caller} holds ${live[0].id} and ${match.id}` : undefined;
  }

  noteShutdown(server) {
    this.all.findLast(({ id }) => id === idOf(server)).shutDownByUsher = true;
  }

  /** Returns a function that forgets what a restore to this moment loses. */
  backUp() {
    const [saved, savedAt] = [new Map(this.current), this.cluster.revision];
    return () => {
      for (const match of this.current.values()) match.isOver = true;
      for (const match of saved.values()) {
        const holders = new Map([...match.holders].filter(([, version]) => version <= savedAt));
        this.all = [...this.all.filter((each) => each !== match), match];
        Object.assign(match, { isOver: false, shutDownByUsher: false, holders });
      }
      this.current = saved;
      for (const caller of this.#told.keys()) this.#told.set(caller, []);
    };
  }

  /** Breaches of the promises that hold whatever happens. */
  unsafe(seats) {
    const breaches = [];
    for (const { id, kind, holders, isOver, shutDownByUsher } of this.all) {
      const held = [...holders.keys()];
      if (shutDownByUsher && held.length > 0) breaches.push(`${id} was shut down under ${held}`);
      if (held.length > (kind === 'whole' ? 1 : seats)) breaches.push(`${id} was granted to ${held}`);
      if (isOver || kind === 'whole') continue;
      const { counters, lists } = this.cluster.servers.items.get(id);
      if (counters.get('players').count < held.length) breaches.push(`${id} counts fewer seats than ${held}`);
      const missing = held.filter((caller) => !lists.get('names').values.includes(caller));
      if (missing.length > 0) breaches.push(`${missing} was taken off ${id}`);
    }
    return breaches;
  }

  /** Servers and seats that nobody was told about. */
  leaks(isExempt) {
    return [...this.current.values()].flatMap(({ id, namespace, kind, holders }) => {
      const taken = kind === 'whole' ? 1 : Number(this.cluster.servers.items.get(id).counters.get('players').count);
      const isLeaked = (holders.size === 0 || taken > holders.size) && !isExempt(namespace);
      return isLeaked ? [`${id} has ${taken} taken and ${holders.size} held`] : [];
    });
  }

  #follow(type, server) {
    let match = this.current.get(idOf(server));
    if (type === 'deleted' || server.state !== 'Allocated') {
      if (match) match.isOver = true;
      this.current.delete(idOf(server));
      return;
    }
    if (!match) {
      this.all.push((match = new Match(server)));
      this.current.set(match.id, match);
    }
    const stamp = server.annotations.get(LAST_ALLOCATED);
    if (!this.#byStamp.has(stamp)) this.#byStamp.set(stamp, { match, version: Number(server.version) });
  }
}
