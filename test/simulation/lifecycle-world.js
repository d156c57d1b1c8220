// Matchmakers, players and games behind their sidecars, on one control plane under fake timers.
import { idOf, LAST_ALLOCATED } from '../../dist/model/game-server.js';
import { seats, seeded, server } from '../support/fleet.js';
import { allocatorOn, QUIET } from '../support/in-memory.js';
import { times } from '../support/processes.js';
import { advance, resetTime } from './clock.js';
import { SimulatedControlPlane } from './control-plane.js';
import { FaultyStore, sleep } from './faulty-store.js';
import { Game } from './game.js';
import { LifecycleOracle } from './lifecycle-oracle.js';
import { Party } from './party.js';

const DEFAULTS = {
  replicas: 3,
  servers: 25,
  parties: 30,
  busyMs: 6000,
  copies: [1, 1, 2, 3],
  /** The shares of calls whose reply cannot be sent, and of parties that are released. */
  unsendable: 0.1,
  released: 0.4,
  /** The share of parties that mark every copy of their call as the first. A party with one copy marks it rightly. */
  falselyMarked: 0,
  roundTripMs: 0,
  lagMs: 0,
  faults: {},
  hasLeases: false,
  walkIns: 8,
  matchEnds: 0,
  crashes: 0,
  busyGames: 0,
  selfAllocations: 0,
  savedCopies: 0,
  episodes: [],
  settlingMs: 180_000,
};
/** Nothing lapses on a replica that has just started. */
const START_MS = 11_000;
const NODES = ['node-0', 'node-1'];

/** A "bare" server has no counter or list, and one match. The others count players, for one match or for many parties. */
function emptyServer(kind, index) {
  const list = { values: [], capacity: 1000 };
  const counting = kind !== 'bare' && { ...seats(1000), lists: { players: list, expected: list } };
  return server({ name: `${kind}-${index}`, node: NODES[index % NODES.length], labels: { kind }, ...counting });
}

export class LifecycleWorld {
  cluster = new SimulatedControlPlane();
  games = new Map();
  #started = 0;

  constructor(seed, plan) {
    this.plan = { ...DEFAULTS, ...plan };
    this.random = seeded(seed);
    const { faults, roundTripMs, lagMs, episodes, hasLeases, savedCopies, servers } = this.plan;
    this.link = { faults, roundTripMs, lagMs };
    const isCalm = Object.keys(faults).length + episodes.length + savedCopies === 0 && !hasLeases;
    this.oracle = new LifecycleOracle(this.cluster, this.games, { isCalm });
    for (const kind of ['bare', 'whole', 'lobby']) {
      for (const id of times(servers, (index) => idOf(this.cluster.put(emptyServer(kind, index)))))
        this.games.set(id, new Game(this.cluster, id, this.random));
    }
    if (hasLeases) for (const node of NODES) this.cluster.keepRenewingLease(node);
    this.replicas = times(this.plan.replicas, () => this.#startReplica());
  }

  async run() {
    const { plan } = this;
    const at = (count, action) =>
      times(count, (index) => sleep(START_MS + this.random() * plan.busyMs).then(() => action(index)));
    const activity = [
      ...at(plan.parties, (index) => new Party(this, `party-${index}`).play()),
      ...at(plan.walkIns, (index) => this.walkIn(`friend-${index}`, this.pick(this.#inMatch()))),
      ...at(plan.matchEnds, () => this.#matchEnds()),
      ...at(plan.crashes, () => this.#crash()),
      ...at(plan.busyGames, () => this.#busyGame()),
      ...at(plan.selfAllocations, () => this.#gameAllocatesItself()),
      ...at(plan.savedCopies, () => this.#savedCopyIsApplied()),
      ...plan.episodes.map((episode) => sleep(START_MS).then(() => episode(this))),
    ];
    let isDone = false;
    Promise.all(activity).then(() => (isDone = true));
    await advance(START_MS + plan.busyMs + 10_000);
    this.link.faults = {};
    for (let second = 0; second < 600 && !isDone; second++) await advance(1000);
    await advance(plan.settlingMs);
    const isBusy = ({ allocator: { gauges, unsettled } }) => gauges.calls + unsettled + gauges.pendingGrants > 0;
    if (!isDone || this.replicas.some(isBusy)) this.oracle.breaches.push('work is left unfinished');
    for (const { allocator } of this.replicas) allocator.close();
    resetTime();
    return this;
  }

  pick(items) {
    return items[Math.floor(this.random() * items.length)];
  }

  stored(id) {
    return this.cluster.servers.items.get(id);
  }

  /** A friend joins a running match, and Usher is not asked. */
  walkIn(friend, id) {
    const match = this.stored(id);
    // A give-back does not wait out an outage, so then nobody may come to a server whose address nobody was told.
    const isKnown =
      this.plan.episodes.length === 0 || this.oracle.standing.some((each) => each.serverId === id && each.isTold);
    if (match?.state === 'Allocated' && match.lists.size > 0 && isKnown) this.games.get(id).admitFriend(friend);
  }

  #inMatch() {
    return [...this.cluster.servers.items.values()].filter(({ state }) => state === 'Allocated').map(idOf);
  }

  #startReplica() {
    const { oracle } = this;
    const store = new FaultyStore(this.cluster, this.random, this.link, (...change) => oracle.landed(...change));
    const replica = `replica.${String(++this.#started).padStart(6, '0')}`;
    const report = {
      ...QUIET,
      lapsed: (...lapse) => oracle.lapsed(...lapse),
      reclaimed: (_entry, cause) => oracle.note(`reclaimed: ${cause}`),
      kept: (why) => oracle.note(`kept: ${why}`),
    };
    return { store, allocator: allocatorOn(store, { replica, report, random: this.random }) };
  }

  /** Always the first replica, so that others have watched throughout. */
  #crash() {
    this.replicas[0].allocator.close();
    this.replicas[0] = this.#startReplica();
  }

  /** Changes a running match at once, if its Node is in reach. */
  #change(id, change) {
    const current = this.stored(id);
    const isInReach = current?.state === 'Allocated' && this.cluster.reaches(current.nodeName);
    return isInReach && this.cluster.put({ ...current, ...change(current) });
  }

  /** The game empties itself and returns to Ready, with its labels as they were. */
  #matchEnds() {
    const id = this.pick(this.#inMatch());
    const game = this.games.get(id);
    if (!game || !game.sidecar.isIdle || game.sidecar.isBlind) return;
    const { counters, lists } = emptyServer(this.stored(id).labels.get('kind'), 0);
    if (this.#change(id, () => ({ state: 'Ready', counters, lists }))) game.inside.clear();
  }

  /** The game sets labels, and something else annotates its server even more often. */
  async #busyGame() {
    const id = this.pick(this.#inMatch());
    for (let tick = 0; id && tick < 100; tick++) {
      await sleep(150);
      if (this.#change(id, ({ annotations }) => ({ annotations: new Map(annotations).set('tick', `${tick}`) })))
        this.games.get(id).sidecar.setLabel('tick', `${tick}`);
    }
  }

  #gameAllocatesItself() {
    const id = this.pick(this.#inMatch());
    const stamp = `sdk ${performance.now()}`;
    if (this.#change(id, ({ annotations }) => ({ annotations: new Map(annotations).set(LAST_ALLOCATED, stamp) })))
      this.oracle.kept.add(id);
  }

  async #savedCopyIsApplied() {
    const id = this.pick(this.#inMatch());
    const saved = this.stored(id);
    await sleep(this.random() * 5000);
    if (!saved || JSON.stringify(saved.ledger.writers) === JSON.stringify(this.stored(id).ledger.writers)) return;
    if (!this.#change(id, () => ({ ledger: saved.ledger, hasCopiedLedger: true }))) return;
    this.oracle.kept.add(id);
    this.oracle.overwritten.add(id);
  }
}
