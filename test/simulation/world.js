// Several allocators, impatient callers, games and an Agones allocator, on one control plane under fake timers.
import { AttemptMarks } from '../../dist/routing/attempt-marks.js';
import { Withdrawals } from '../../dist/routing/withdrawals.js';
import { idOf, LAST_ALLOCATED } from '../../dist/model/game-server.js';
import { seatRequest, seats, seeded, server } from '../support/fleet.js';
import { allocatorOn, callOf } from '../support/in-memory.js';
import { times } from '../support/processes.js';
import { advance, resetTime } from './clock.js';
import { SimulatedControlPlane } from './control-plane.js';
import { FaultyStore, sleep } from './faulty-store.js';
import { Matches } from './matches.js';
import { hasRoom, Oracle } from './oracle.js';

const DEFAULTS = {
  replicas: 3,
  namespaces: ['default'],
  kinds: ['whole', 'shared'],
  seats: 4,
  calls: 40,
  /** Calls and other events fall at random within this time. */
  busyMs: 1500,
  timeoutsMs: [15, 60, 600, 5000, 5000],
  /** The shares of calls that have a key, whose caller leaves, and whose reply cannot be sent. */
  keyed: 0.6,
  leaving: 0.1,
  unsendable: 0.05,
  copies: [1, 1, 2, 4],
  /** The shares of keyed callers who mark their first attempt: rightly, or on several copies. They withdraw lost attempts. */
  marked: 0,
  falselyMarked: 0,
  /** Of those callers' attempts, the shares whose reply is sent and lost, and that a proxy sends twice. */
  lostReplies: 0,
  repeated: 0,
  roundTripMs: 0,
  lagMs: 0,
  faults: {},
  outsiders: 0,
  matchEnds: 0,
  crashes: 0,
  busyGames: 0,
  mostMatches: Infinity,
  /** Each is given the world, and runs beside the calls. */
  episodes: [],
};
const START_MS = 500;
const BUSY_GAME_MS = 150;
/** A silent watch is replaced within 20 s, and a grant is given back within 10 s more. */
const SETTLING_MS = 30_000;

export class World {
  errors = [];
  cluster = new SimulatedControlPlane();
  matches = new Matches(this.cluster);
  oracle = new Oracle(this.cluster);
  /** Namespaces in which a webhook has taken the ledger's promises away. */
  stripped = new Set();
  #started = 0;
  #ids = 0;
  #withdrawals = new Withdrawals({
    isReachable: () => true,
    giveBack: (call) => this.#pick(this.replicas).allocator.withdraw(call, call.callId),
  });

  constructor(seed, plan) {
    this.plan = { ...DEFAULTS, ...plan };
    this.random = seeded(seed);
    const { namespaces, kinds, servers, faults, roundTripMs, lagMs } = this.plan;
    this.link = { faults, roundTripMs, lagMs };
    for (const namespace of namespaces) {
      for (const kind of kinds) for (const index of times(servers, Number)) this.#addServer(namespace, kind, index);
    }
    this.replicas = times(this.plan.replicas, () => this.#startReplica());
  }

  async run() {
    const { plan } = this;
    const at = (action) => sleep(START_MS + this.random() * plan.busyMs).then(action);
    const activity = [
      ...times(plan.calls, (index) => at(() => this.#caller(`call-${index}`))),
      ...times(20, () => at(() => this.#sdkWrites(this.#pick([...this.cluster.servers.items.keys()])))),
      ...times(plan.busyGames, (index) => this.#busyGame(index)),
      ...times(plan.outsiders, (index) => at(() => this.#agonesAllocates(`agones-${index}`))),
      ...times(plan.matchEnds, () => at(() => this.#matchEnds())),
      ...times(plan.crashes, () => at(() => this.#crash())),
      ...plan.episodes.map((episode) => sleep(START_MS).then(() => episode(this))),
    ];
    let isDone = false;
    Promise.all(activity).then(() => (isDone = true));
    await advance(plan.busyMs + 3000);
    this.link.faults = {};
    for (let second = 0; second < 300 && !isDone; second++) await advance(1000);
    for (let second = 0; second < 300 && !this.#withdrawals.isEmpty; second++) await advance(1000);
    await advance(SETTLING_MS);
    const stuck = this.replicas.filter(({ allocator: { gauges, unsettled } }) => gauges.calls + unsettled > 0);
    if (!isDone || stuck.length > 0) this.errors.push('work is left unfinished');
    for (const { allocator } of this.replicas) allocator.close();
    resetTime();
    return this;
  }

  breaches() {
    const { errors, matches, oracle, plan } = this;
    const isExempt = (namespace) => this.stripped.has(namespace);
    const leaks = plan.mayLeak ? [] : matches.leaks(isExempt);
    const spread = matches.all.length > plan.mostMatches ? [`${matches.all.length} servers were opened`] : [];
    return [...errors, ...spread, ...matches.unsafe(plan.seats), ...oracle.overreach(), ...oracle.verdicts, ...leaks];
  }

  #pick(items) {
    return items[Math.floor(this.random() * items.length)];
  }

  #emptyServer(namespace, kind, name, node) {
    const lists = { names: { values: [], capacity: 1000 } };
    return server({ name, namespace, node, labels: { kind }, ...seats(this.plan.seats), lists });
  }

  #addServer(namespace, kind, index) {
    this.cluster.put(this.#emptyServer(namespace, kind, `${kind}-${index}`, `n${index % 3}`));
  }

  #landed = (before, after) => {
    this.oracle.landed(before, after);
    if (after.state === 'Shutdown') this.matches.noteShutdown(after);
  };

  #startReplica() {
    const store = new FaultyStore(this.cluster, this.random, this.link, this.#landed);
    const replica = `replica.${String(++this.#started).padStart(6, '0')}`;
    const limits = { maxConcurrent: this.plan.maxConcurrentWrites ?? 64 };
    return { store, allocator: allocatorOn(store, { replica, limits, random: this.random }) };
  }

  /** Always the first replica, so that others have watched throughout. */
  #crash() {
    this.replicas[0].allocator.close();
    this.replicas[0] = this.#startReplica();
  }

  async #caller(caller) {
    const { plan } = this;
    const [namespace, kind] = [this.#pick(plan.namespaces), this.#pick(plan.kinds)];
    const isKeyed = plan.everyoneRetries || this.random() < plan.keyed;
    const json = {
      namespace,
      metadata: { labels: { [caller]: 'yes' } },
      ...(kind === 'whole'
        ? { gameServerSelectors: [{ matchLabels: { kind } }] }
        : seatRequest({ lists: { names: { addValues: [caller] } } }, { kind })),
    };
    const who = { caller, namespace, kind };
    const tries = () => (plan.everyoneRetries ? 200 : isKeyed ? this.#pick([1, 1, 3]) : 1);
    const inCopies = (count, copy) => Promise.all(times(count, () => sleep(this.random() * 8).then(copy)));
    if (isKeyed && plan.marked > 0 && this.random() < plan.marked) {
      const isFalse = this.random() < plan.falselyMarked;
      return inCopies(isFalse ? 3 : 1, () => this.#markingCopy({ ...who, isFalse }, json, tries()));
    }
    await inCopies(isKeyed ? this.#pick(plan.copies) : 1, async () => {
      for (let attempt = 0, most = tries(); attempt < most; attempt++) {
        const options = isKeyed && { idempotencyKey: caller, isRetry: attempt > 0 };
        if (this.#tell(who, await this.#attempt(who, json, options))) return;
        await sleep(this.random() * 200);
      }
    });
  }

  /** Calls as the TypeScript client does. */
  async #markingCopy(who, json, tries) {
    const { plan } = this;
    const ids = new AttemptMarks({ isFirst: true, isRetry: false, newId: () => `id-${++this.#ids}` });
    for (let attempt = 0; attempt < tries; attempt++) {
      const { id: callId, ...marks } = ids.next();
      const options = { idempotencyKey: who.caller, callId, ...marks };
      const sends = this.random() < plan.repeated ? 2 : 1;
      who.isFalse ||= sends > 1;
      const replies = await Promise.all(times(sends, () => this.#attempt(who, json, options)));
      if (this.random() >= plan.lostReplies && this.#tell(who, replies.at(-1))) {
        ids.answered();
        break;
      }
      ids.lost({ isUsher: true });
      await sleep(this.random() * 200);
    }
    for (const callId of ids.unanswered)
      this.#withdrawals.add({ namespace: who.namespace, idempotencyKey: who.caller, callId });
  }

  /** Resolves to the allocation, if a reply was sent with one. */
  async #attempt(who, json, keyOptions) {
    const { plan } = this;
    const leaving = new AbortController();
    if (this.random() < plan.leaving) setTimeout(() => leaving.abort(), this.random() * 25);
    const options = { timeoutMs: this.#pick(plan.timeoutsMs), signal: leaving.signal, waitMs: this.#pick([0, 0, 300]) };
    const replica = this.#pick(this.replicas);
    const hasCrashed = () => !this.replicas.includes(replica);
    const ended = this.oracle.began({ ...who, ...options, ...keyOptions, store: replica.store, hasCrashed });
    const allocation = await replica.allocator.allocate(callOf(json, { ...options, ...keyOptions })).catch(ended);
    if (!allocation) return undefined;
    ended();
    if (this.random() >= plan.unsendable) return allocation;
    // Asking twice must do no more than asking once.
    times(this.#pick([1, 2]), () => allocation.giveBack());
    return undefined;
  }

  #tell({ caller, namespace, isFalse }, allocation) {
    const problem =
      allocation && this.matches.tell(caller, allocation.server, !isFalse && !this.stripped.has(namespace));
    if (problem) this.errors.push(problem);
    return allocation !== undefined;
  }

  /** Undefined in an outage. */
  #writeAsOutsider(server) {
    return this.cluster.isDown ? undefined : this.cluster.put(server);
  }

  #sdkWrites(id) {
    const target = this.cluster.servers.items.get(id);
    const labels = target && new Map(target.labels).set('agones.dev/sdk-tick', this.cluster.version);
    if (target) this.#writeAsOutsider({ ...target, labels });
  }

  /** The game of one of the oldest shared matches keeps writing its GameServer. */
  async #busyGame(age) {
    for (let elapsed = 0; elapsed < this.plan.busyMs + 5000; elapsed += BUSY_GAME_MS) {
      await sleep(BUSY_GAME_MS);
      this.#sdkWrites([...this.matches.current.values()].filter(({ kind }) => kind === 'shared')[age]?.id);
    }
  }

  /** It knows nothing of the ledger, and leaves it as it is. */
  #agonesAllocates(caller) {
    // A documented limit: a match that Usher did not open can end and be followed by another unnoticed, if nobody watched.
    const isUntraceable = ({ state, ledger }) => this.plan.mayLeak && state === 'Ready' && ledger && !ledger.opened;
    const free = [...this.cluster.servers.items.values()].filter((each) => hasRoom(each) && !isUntraceable(each));
    const used = free.filter(({ ledger }) => ledger);
    const target = this.#pick(used.length > 0 ? used : free);
    if (!target) return;
    const [players, names] = [target.counters.get('players'), target.lists.get('names')];
    const seated = target.labels.get('kind') === 'shared' && {
      counters: new Map([['players', { ...players, count: players.count + 1n }]]),
      lists: new Map([['names', { ...names, values: [...names.values, caller] }]]),
    };
    const annotations = new Map([[LAST_ALLOCATED, caller]]);
    const stored = this.#writeAsOutsider({ ...target, ...seated, state: 'Allocated', annotations });
    if (stored) this.matches.current.get(idOf(stored)).holders.set(caller, Number(stored.version));
  }

  /** The game shuts down, or empties itself and returns to Ready. */
  #matchEnds() {
    const match = this.#pick([...this.matches.current.values()].filter(({ holders }) => holders.size > 0));
    if (!match || this.cluster.isDown) return;
    if (this.random() < 0.3) return this.cluster.delete(match.id);
    const { labels, counters, lists } = this.#emptyServer(match.namespace, match.kind, '');
    this.cluster.put({ ...this.cluster.servers.items.get(match.id), state: 'Ready', labels, counters, lists });
  }
}
