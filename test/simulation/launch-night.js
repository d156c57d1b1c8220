// Callers who keep arriving, whether or not earlier ones were answered, at an API server that takes only so many writes.
import { seatRequest, seats, seeded, server } from '../support/fleet.js';
import { allocatorOn, callOf, grantCallOf } from '../support/in-memory.js';
import { countBy, times } from '../support/processes.js';
import { advance, resetTime } from './clock.js';
import { SimulatedControlPlane } from './control-plane.js';
import { FaultyStore, sleep } from './faulty-store.js';
import { WriteLimit } from './write-limit.js';

const DEFAULTS = {
  /** Writes a second that the API server takes, and calls offered as a multiple of that. */
  limit: 100,
  load: 3,
  seconds: 20,
  replicas: 3,
  namespaces: 1,
  maxConcurrent: 64,
  roundTripMs: 2,
  lagMs: 0,
  patienceMs: 2000,
  /** The caller sends no deadline, and just leaves, as most REST and Kubernetes clients do. */
  isDeadlineHidden: false,
  /** "whole", "keyed", "first", or "seat": each sets a label of its own value, so that no two share a write. */
  kind: 'whole',
  /** The share of granted calls that are confirmed and then released. */
  finished: 0,
  /** Each is given the night, and runs beside the calls. */
  episodes: [],
};
const SERVERS_PER_NODE = 50;
const SETTLING_MS = 20_000;

export class LaunchNight {
  cluster = new SimulatedControlPlane();
  /** How each call ended, with the time that it took. */
  calls = [];
  laterCalls = [];
  /** Stored grants, also those that were given back. */
  stored = 0;
  replicas = [];
  #started = 0;

  constructor(seed, plan) {
    this.plan = { ...DEFAULTS, ...plan };
    this.random = seeded(seed);
    const { limit, seconds, replicas, roundTripMs, lagMs, kind } = this.plan;
    this.link = { faults: {}, roundTripMs, lagMs };
    this.cluster.writeLimit = new WriteLimit(limit, this.random);
    const { servers = kind === 'seat' ? 1 : Math.ceil(limit * (seconds + 10) * 1.3) } = this.plan;
    for (const index of times(servers, Number)) {
      const node = `node-${Math.floor(index / SERVERS_PER_NODE)}`;
      this.cluster.put(
        server({
          name: `gs-${index}`,
          namespace: this.#namespaceOf(index),
          node,
          ...(kind === 'seat' && seats(1_000_000)),
        }),
      );
    }
    times(replicas, () => this.addReplica());
  }

  /** It gets calls once it is ready. */
  async addReplica() {
    const { maxConcurrent, rate } = this.plan;
    const replica = allocatorOn(new FaultyStore(this.cluster, this.random, this.link, this.#landed), {
      replica: `replica.00000${this.#started++}`,
      limits: { maxConcurrent, rate },
      random: this.random,
    });
    while (replica.unreadiness) await sleep(100);
    this.replicas.push(replica);
  }

  async run() {
    const { limit, load, seconds, patienceMs, episodes } = this.plan;
    while (this.replicas.length < this.#started) await advance(1000);
    for (const episode of episodes) episode(this);
    for (const index of times(Math.round(limit * load * seconds), Number))
      setTimeout(() => this.#call(index), this.random() * seconds * 1000);
    await advance(seconds * 1000 + patienceMs + SETTLING_MS);
    for (const replica of this.replicas) replica.close();
    resetTime();
    return this;
  }

  get figures() {
    const granted = this.calls.filter(({ outcome }) => outcome === 'granted').length;
    const refusedMs = this.calls.flatMap(({ outcome, ms }) => (outcome === 'refused' ? ms : []));
    return {
      perSecond: granted / this.plan.seconds,
      wastedShare: (this.stored - granted) / Math.max(1, granted),
      outcomes: countBy(this.calls, ({ outcome }) => outcome),
      medianRefusalMs: refusedMs.sort((a, b) => a - b)[refusedMs.length >> 1] ?? 0,
      laterOutcomes: countBy(this.laterCalls),
    };
  }

  #landed = (before, after) => {
    const players = ({ counters }) => Number(counters.get('players').count);
    if (this.plan.kind === 'seat') this.stored += Math.max(0, players(after) - players(before));
    else if (before.state === 'Ready' && after.state === 'Allocated') this.stored++;
  };

  #namespaceOf(index) {
    return index % this.plan.namespaces === 0 ? 'default' : `games-${index % this.plan.namespaces}`;
  }

  #anyReplica() {
    return this.replicas[Math.floor(this.random() * this.replicas.length)];
  }

  async #call(index) {
    const { kind, patienceMs, isDeadlineHidden, finished } = this.plan;
    const begun = performance.now();
    const leaving = new AbortController();
    const timer = setTimeout(() => leaving.abort(), patienceMs);
    const key = ['keyed', 'first'].includes(kind) && { idempotencyKey: `match-${index}`, isFirst: kind === 'first' };
    const json = kind === 'seat' ? seatRequest({ metadata: { labels: { newest: `player-${index}` } } }) : {};
    const call = callOf(
      { ...json, namespace: this.#namespaceOf(index) },
      { timeoutMs: isDeadlineHidden ? 30_000 : patienceMs, signal: leaving.signal, ...key },
    );
    const allocation = await this.#anyReplica()
      .allocate(call)
      .catch((error) => ({ error }));
    clearTimeout(timer);
    const { error } = allocation;
    const outcome = !error ? 'granted' : error.wasNotRun ? 'refused' : error.code;
    this.calls.push({ outcome, ms: performance.now() - begun });
    if (!error && this.random() < finished) await this.#finish(key.idempotencyKey, allocation.server.name);
  }

  async #finish(key, serverName) {
    const call = () => grantCallOf(key, { timeoutMs: this.plan.patienceMs, serverName });
    const note = (name, answer) =>
      answer.then(
        (found) => this.laterCalls.push(`${name} ${found ? 'OK' : 'NOT_FOUND'}`),
        ({ code }) => this.laterCalls.push(`${name} ${code}`),
      );
    await note('confirm', this.#anyReplica().confirm(call()));
    await sleep(1000);
    await note('release', this.#anyReplica().release(call(), false));
  }
}
