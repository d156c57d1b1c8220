// Several allocators, impatient callers, games and an Agones allocator, on one memory cluster under fake timers.
import { vi } from 'vitest';
import { LAST_ALLOCATED } from '../../dist/allocation/game-server.js';
import { seatRequest, seats, seeded, server } from '../support/fleet.js';
import { allocatorOn, callOf, memoryCluster } from '../support/in-memory.js';
import { times } from '../support/processes.js';
import { FaultyStore } from './faulty-store.js';

const SEATS = 4;
const BUSY_MS = 1500;
const CALLS = 40;
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** One stay of one server in Allocated. */
class Match {
  holders = new Map();
  isOver = false;
  shutDownByUsher = false;

  constructor(name) {
    this.name = name;
  }
}

export class World {
  matches = [];
  /** For each call, the matches that its copies were told, and whether each was over by then. */
  answers = new Map();
  errors = [];
  #current = new Map();
  #byStamp = new Map();
  #started = 0;

  constructor(seed, plan) {
    Object.assign(this, { seed, plan, random: seeded(seed), faults: { ...plan.faults }, cluster: memoryCluster() });
    this.cluster.servers.listeners.add(({ type, item }) => this.#follow(type, item));
    for (const kind of ['whole', 'shared']) {
      for (const index of times(plan.servers, Number)) {
        const lists = { names: { values: [], capacity: 100 } };
        this.cluster.put(
          server({ name: `${kind}-${index}`, node: `n${index % 3}`, labels: { kind }, ...seats(SEATS), lists }),
        );
      }
    }
    this.replicas = times(3, () => this.#startReplica());
  }

  async run() {
    const at = (action) => sleep(200 + this.random() * BUSY_MS).then(action);
    const { outsiders = 0, matchEnds = 0, crashes = 0 } = this.plan;
    const activity = [
      ...times(CALLS, (index) => at(() => this.#caller(`call-${index}`))),
      ...times(20, () => at(() => this.#sdkWrites())),
      ...times(outsiders, (index) => at(() => this.#agonesAllocates(`agones-${index}`))),
      ...times(matchEnds, () => at(() => this.#matchEnds())),
      ...times(crashes, () => at(() => this.#crash())),
    ];
    let isDone = false;
    Promise.all(activity).then(() => (isDone = true));
    await vi.advanceTimersByTimeAsync(BUSY_MS + 3000);
    for (const fault of Object.keys(this.faults)) this.faults[fault] = 0;
    for (let second = 0; second < 120 && !isDone; second++) await vi.advanceTimersByTimeAsync(1000);
    await vi.advanceTimersByTimeAsync(10_000);
    const stuck = this.replicas.filter(({ gauges }) => gauges.calls + gauges.giveBacks > 0);
    if (!isDone || stuck.length > 0) this.errors.push('work is left unfinished');
    for (const replica of this.replicas) replica.close();
    vi.clearAllTimers();
    return this;
  }

  #pick(items) {
    return items[Math.floor(this.random() * items.length)];
  }

  #startReplica() {
    const store = new FaultyStore(this.cluster, this.random, this.faults, (before, after) => {
      if (after.state === 'Shutdown') this.matches.findLast(({ name }) => name === before.name).shutDownByUsher = true;
    });
    return allocatorOn(store, { replica: `replica.${String(++this.#started).padStart(6, '0')}`, random: this.random });
  }

  /** Always the first replica, so that others have watched throughout. */
  #crash() {
    this.replicas[0].close();
    this.replicas[0] = this.#startReplica();
  }

  #follow(type, item) {
    let match = this.#current.get(item.name);
    if (type === 'deleted' || item.state !== 'Allocated') {
      if (match) match.isOver = true;
      this.#current.delete(item.name);
      return;
    }
    if (!match) {
      this.matches.push((match = new Match(item.name)));
      this.#current.set(item.name, match);
    }
    const stamp = item.annotations.get(LAST_ALLOCATED);
    if (!this.#byStamp.has(stamp)) this.#byStamp.set(stamp, match);
  }

  async #caller(id) {
    const kind = this.#pick(['whole', 'shared']);
    const isKeyed = this.plan.everyoneRetries || this.random() < 0.6;
    const json =
      kind === 'whole'
        ? { gameServerSelectors: [{ matchLabels: { kind } }] }
        : seatRequest({ lists: { names: { addValues: [id] } } }, { kind });
    const copy = async () => {
      const tries = this.plan.everyoneRetries ? 200 : isKeyed ? this.#pick([1, 1, 3]) : 1;
      for (let attempt = 0; attempt < tries; attempt++) {
        if (await this.#attempt(id, json, isKeyed)) return;
        await sleep(this.random() * 200);
      }
    };
    await Promise.all(times(isKeyed ? this.#pick([1, 1, 2, 4]) : 1, () => sleep(this.random() * 8).then(copy)));
  }

  async #attempt(id, json, isKeyed) {
    const leaving = new AbortController();
    if (this.random() < 0.1) setTimeout(() => leaving.abort(), this.random() * 25);
    const options = {
      timeoutMs: this.#pick([15, 60, 600, 5000, 5000]),
      signal: leaving.signal,
      waitMs: this.#pick([0, 0, 300]),
    };
    try {
      const allocation = await this.#pick(this.replicas).allocate(
        callOf(json, { ...options, idempotencyKey: isKeyed ? id : undefined }),
      );
      if (this.random() < 0.05) return (allocation.giveBack(), false);
      const match = this.#byStamp.get(allocation.server.annotations.get(LAST_ALLOCATED));
      if (!match) return this.errors.push(`${id} was answered with a write that never landed`);
      match.holders.set(id, allocation.server);
      const live = (this.answers.get(id) ?? []).filter((earlier) => !earlier.isOver && earlier !== match);
      if (live.length > 0 && !match.isOver) this.errors.push(`${id} holds both ${live[0].name} and ${match.name}`);
      this.answers.set(id, [...live, match]);
      return true;
    } catch (error) {
      if (['INTERNAL', 'INVALID_ARGUMENT', undefined].includes(error.code)) this.errors.push(`${id}: ${error.message}`);
      return false;
    }
  }

  #sdkWrites() {
    const target = this.#pick([...this.cluster.servers.items.values()]);
    if (!target) return;
    this.cluster.put({
      ...target,
      labels: new Map(target.labels).set('agones.dev/sdk-tick', String(this.cluster.version)),
    });
  }

  /** It knows nothing of the ledger, and leaves it as it is. */
  #agonesAllocates(id) {
    // A documented limit: a match that Usher did not open can end and be followed by another unnoticed, if nobody watched.
    const isUntraceable = (ledger) => this.plan.mayLeak && ledger && !ledger.opened;
    const isFree = ({ state, labels, counters, ledger }) =>
      (state === 'Ready' && !isUntraceable(ledger)) ||
      (state === 'Allocated' && labels.get('kind') === 'shared' && counters.get('players').count < SEATS);
    const free = [...this.cluster.servers.items.values()].filter(isFree);
    const used = free.filter(({ ledger }) => ledger);
    const target = this.#pick(used.length > 0 ? used : free);
    if (!target) return;
    const seated = target.labels.get('kind') === 'shared' && {
      counters: new Map([['players', { count: target.counters.get('players').count + 1n, capacity: BigInt(SEATS) }]]),
      lists: new Map([['names', { values: [...target.lists.get('names').values, id], capacity: 100 }]]),
    };
    const stored = this.cluster.put({
      ...target,
      ...seated,
      state: 'Allocated',
      annotations: new Map([[LAST_ALLOCATED, id]]),
    });
    this.#current.get(target.name).holders.set(id, stored);
  }

  /** The game shuts down, or empties itself and returns to Ready. */
  #matchEnds() {
    const match = this.#pick([...this.#current.values()].filter(({ holders }) => holders.size > 0));
    if (!match) return;
    if (this.random() < 0.3) return this.cluster.delete(`default/${match.name}`);
    const { counters, lists } = server({ name: '', ...seats(SEATS), lists: { names: { values: [], capacity: 100 } } });
    this.cluster.put({ ...this.cluster.get(match.name), state: 'Ready', counters, lists });
  }

  /** Breaches of the promises that hold whatever happens. */
  unsafe() {
    const breaches = [...this.errors];
    for (const { name, holders, isOver, shutDownByUsher } of this.matches) {
      const held = [...holders.keys()];
      if (shutDownByUsher && held.length > 0) breaches.push(`${name} was shut down under ${held}`);
      if (held.length > (name.startsWith('whole') ? 1 : SEATS)) breaches.push(`${name} was granted to ${held}`);
      if (isOver || name.startsWith('whole')) continue;
      const { counters, lists } = this.cluster.get(name);
      if (counters.get('players').count < held.length) breaches.push(`${name} counts fewer seats than ${held}`);
      for (const id of held) if (!lists.get('names').values.includes(id)) breaches.push(`${id} was taken off ${name}`);
    }
    return breaches;
  }

  /** Servers and seats that nobody was told about. */
  leaks() {
    return [...this.#current.values()].flatMap(({ name, holders }) => {
      const taken = name.startsWith('whole') ? 1 : Number(this.cluster.get(name).counters.get('players').count);
      return holders.size === 0 || taken > holders.size ? [`${name} has ${taken} taken and ${holders.size} held`] : [];
    });
  }
}
