// Matchmakers that confirm and release, and games that load and let players in, on one control plane under fake timers.
import { vi } from 'vitest';
import { encodeDetails, withDetails } from '../../dist/allocation/details-format.js';
import { idOf } from '../../dist/allocation/game-server.js';
import { giveBack, grant } from '../../dist/allocation/grants.js';
import { hashKey } from '../../dist/allocation/hash.js';
import { requirement } from '../../dist/allocation/labels.js';
import { interpret, signed } from '../../dist/allocation/ledger.js';
import { decodeLedger, encodeLedger } from '../../dist/allocation/ledger-format.js';
import { request, seats, seeded, server } from '../support/fleet.js';
import { allocatorOn, callOf, grantCallOf, QUIET } from '../support/in-memory.js';
import { times } from '../support/processes.js';
import { SimulatedControlPlane } from './control-plane.js';
import { FaultyStore, sleep } from './faulty-store.js';
import { LifecycleOracle, valuesOf } from './lifecycle-oracle.js';

const DEFAULTS = {
  replicas: 3,
  servers: 25,
  parties: 30,
  busyMs: 6000,
  copies: [1, 1, 2, 3],
  /** The shares of calls whose reply cannot be sent, and of parties that are released. */
  unsendable: 0.1,
  released: 0.4,
  roundTripMs: 0,
  lagMs: 0,
  faults: {},
  walkIns: 5,
  matchEnds: 0,
  crashes: 0,
  busyGames: 0,
  oldGrants: 0,
  episodes: [],
};
/** Nothing lapses on a replica that has just started. */
const START_MS = 11_000;
const SETTLING_MS = 60_000;
const SEATS = 12;
const LOADED = 'agones.dev/sdk-loaded';

const joining = (players, lists) => ({
  gameServerSelectors: ['ALLOCATED', 'READY'].map((gameServerState) => ({
    gameServerState,
    matchLabels: { kind: 'lobby' },
    counters: { players: { minAvailable: players.length } },
  })),
  counters: { players: { action: 'Increment', amount: players.length } },
  lists: Object.fromEntries(lists.map((list) => [list, { addValues: players }])),
});
const WHOLE = {
  gameServerSelectors: [{ matchLabels: { kind: 'whole' } }],
  metadata: { labels: { [LOADED]: 'false' } },
};
const BY_LABELS = { confirmLabels: [requirement(LOADED, 'In', ['true'])] };

function emptyServer(kind, name) {
  const list = { values: [], capacity: 1000 };
  const lobby = kind === 'lobby' && { ...seats(SEATS), lists: { players: list, expected: list } };
  return server({ name, labels: { kind }, ...lobby });
}

export class LifecycleWorld {
  cluster = new SimulatedControlPlane();
  #started = 0;
  #oldWrites = 0;

  constructor(seed, plan) {
    this.plan = { ...DEFAULTS, ...plan };
    this.random = seeded(seed);
    const { faults, roundTripMs, lagMs, episodes } = this.plan;
    this.link = { faults, roundTripMs, lagMs };
    this.oracle = new LifecycleOracle(this.cluster, { isCalm: Object.keys(faults).length + episodes.length === 0 });
    for (const kind of ['whole', 'lobby'])
      times(this.plan.servers, (index) => this.cluster.put(emptyServer(kind, `${kind}-${index}`)));
    this.replicas = times(this.plan.replicas, () => this.#startReplica());
  }

  async run() {
    const { plan } = this;
    const at = (count, action) =>
      times(count, (index) => sleep(START_MS + this.random() * plan.busyMs).then(() => action(index)));
    const activity = [
      ...at(plan.parties, (index) => this.#party(`party-${index}`)),
      ...at(plan.walkIns, (index) => this.#walkIn(`friend-${index}`)),
      ...at(plan.matchEnds, () => this.#matchEnds()),
      ...at(plan.crashes, () => this.#crash()),
      ...at(plan.busyGames, () => this.#busyGame()),
      ...at(plan.oldGrants, (index) => this.#oldReplicaGrants(`old-${index}`)),
      ...plan.episodes.map((episode) => sleep(START_MS).then(() => episode(this))),
    ];
    let isDone = false;
    Promise.all(activity).then(() => (isDone = true));
    await vi.advanceTimersByTimeAsync(START_MS + plan.busyMs + 10_000);
    this.link.faults = {};
    for (let second = 0; second < 600 && !isDone; second++) await vi.advanceTimersByTimeAsync(1000);
    await vi.advanceTimersByTimeAsync(SETTLING_MS);
    const isBusy = ({ allocator: { gauges } }) => gauges.calls + gauges.giveBacks + gauges.pendingGrants > 0;
    if (!isDone || this.replicas.some(isBusy)) this.oracle.breaches.push('work is left unfinished');
    for (const { allocator } of this.replicas) allocator.close();
    vi.clearAllTimers();
    return this;
  }

  #pick(items) {
    return items[Math.floor(this.random() * items.length)];
  }

  #stored(id) {
    return this.cluster.servers.items.get(id);
  }

  #startReplica() {
    const { oracle } = this;
    const store = new FaultyStore(this.cluster, this.random, this.link, (...change) => oracle.landed(...change));
    const replica = `replica.${String(++this.#started).padStart(6, '0')}`;
    const report = { ...QUIET, lapsed: (...lapse) => oracle.lapsed(...lapse) };
    return { store, allocator: allocatorOn(store, { replica, report, random: this.random }) };
  }

  /** Always the first replica, so that others have watched throughout. */
  #crash() {
    this.replicas[0].allocator.close();
    this.replicas[0] = this.#startReplica();
  }

  async #party(key) {
    const mode = this.#pick(['plain', 'call', 'call', 'list', 'list', 'labels', 'reply']);
    // Long names do not fit in format 1.
    const players = times(this.#pick([1, 2, 3]), (index) => `${key}.${index}`.padEnd(this.#pick([0, 64]), '-'));
    const withinMs = 1000 + Math.floor(this.random() * 2000);
    const [json, terms] = {
      plain: [joining(players, ['players']), { confirmWithinMs: undefined }],
      call: [this.random() < 0.5 ? WHOLE : joining(players, ['players']), {}],
      list: [joining(players, ['players', 'expected']), { confirmList: 'expected' }],
      labels: [WHOLE, BY_LABELS],
      reply: [WHOLE, { ...BY_LABELS, replyWhen: 'confirmed' }],
    }[mode];
    const party = { key, players, json, options: { idempotencyKey: key, confirmWithinMs: withinMs, ...terms } };
    /** Up to a little after the earliest lapse, so that some of these race it. */
    const dawdle = () => sleep(this.random() * (withinMs + 3000));

    const stopLoading = terms.confirmLabels && this.#loadMaps(key, dawdle);
    const told = await Promise.all(
      times(this.#pick(this.plan.copies), () => sleep(this.random() * 8).then(() => this.#allocate(party))),
    );
    stopLoading?.();
    const grant = told.find(Boolean);
    if (!grant) return;
    if (mode === 'reply') this.oracle.note('replied when confirmed');
    if (mode === 'plain' || mode === 'reply') this.#goIn(party, grant);
    const follow = [
      mode === 'call' && this.random() < 0.7 && dawdle().then(() => this.#confirm(party, grant)),
      mode === 'list' &&
        Promise.all(
          players.map((player) => this.random() < 0.7 && dawdle().then(() => this.#arrive(party, player, grant))),
        ),
      this.random() < this.plan.released && dawdle().then(() => this.#release(party, grant)),
      dawdle().then(() => this.#ask('getGrant', party, grant)),
    ];
    await Promise.all(follow);
  }

  /** Resolves to the oracle's record of the grant, if the matchmaker hears of one. */
  async #allocate({ key, json, options }) {
    for (let attempt = 0; attempt < 3; attempt++) {
      const timeoutMs = options.replyWhen ? 30_000 : this.#pick([60, 5000, 5000]);
      const call = callOf(json, { ...options, timeoutMs, isRetry: attempt > 0 });
      const allocation = await this.#pick(this.replicas)
        .allocator.allocate(call)
        .catch(() => undefined);
      if (allocation && this.random() >= this.plan.unsendable) {
        const grant = this.oracle.told(key, allocation.server);
        if (options.replyWhen && grant && !grant.hasLoaded)
          this.oracle.breaches.push(`${key} was told before ${grant.id} had loaded`);
        return grant;
      }
      allocation?.giveBack();
      await sleep(this.random() * 200);
    }
    return undefined;
  }

  /** Resolves to the answer, or to undefined. "Not found" must be true, if nothing was wrong. */
  async #ask(method, { key }, grant) {
    const { allocator, store } = this.#pick(this.replicas);
    const begun = performance.now();
    const serverName = this.random() < 0.3 ? grant.serverId.split('/')[1] : undefined;
    const answer = await allocator[method](grantCallOf(key, { serverName }), false).catch(() => null);
    const hadTrouble = store.lastTroubleIn('default') > begun - 10_000;
    if (answer === undefined && grant.endedAt === undefined && !hadTrouble)
      this.oracle.breaches.push(`${method} did not find ${grant.id}`);
    this.oracle.note(`${method}: ${answer?.outcome ?? (answer ? 'found' : 'not found')}`);
    return answer ?? undefined;
  }

  #goIn(party, grant) {
    if (party.isReleased || grant.endedAt !== undefined) return;
    for (const player of party.players) this.oracle.inside(grant.serverId).add(player);
  }

  async #confirm(party, told) {
    const answer = await this.#ask('confirm', party, told);
    const grant = answer && this.oracle.told(party.key, answer.server);
    if (!grant) return;
    if (grant.lapses > 0) this.oracle.breaches.push(`${grant.id} was confirmed after its lapse`);
    grant.confirmedBy = 'a call';
    this.#goIn(party, grant);
  }

  /** Several copies of the release, and perhaps a stray retry of the allocation, all at once. */
  async #release(party, grant) {
    party.isReleased = true;
    this.oracle.releasing(party.key, party.players);
    const retry = this.random() < 0.3 && party.options && !party.options.replyWhen && this.#allocate(party);
    const answers = await Promise.all(times(this.#pick([1, 3]), () => this.#ask('release', party, grant)));
    if (!retry && answers.some(Boolean) && this.oracle.isCalm && grant.endedAt === undefined)
      this.oracle.breaches.push(`${grant.id} outlived its release`);
    await retry;
  }

  /** A write by a game. Like the sidecar, it keeps trying through an outage. */
  async #asGame(id, change) {
    while (this.cluster.isDown) await sleep(2000);
    const current = this.#stored(id);
    const changes = current?.state === 'Allocated' && change(current);
    return changes && this.cluster.put({ ...current, ...changes });
  }

  /** Each server that the key gets loads its map, unless it hangs, and soon changes the label again. */
  #loadMaps(key, dawdle) {
    const loading = new Set();
    const load = async (grant) => {
      await dawdle();
      const label = (value) => (current) =>
        grant.endedAt === undefined && { labels: new Map(current.labels).set(LOADED, value) };
      const isInTime = performance.now() < grant.deadline + 2000;
      if (!(await this.#asGame(grant.serverId, label('true')))) return;
      Object.assign(grant, { hasLoaded: true }, isInTime && { confirmedBy: 'its label' });
      // A label that comes and goes while no replica is watching is lost.
      await sleep(this.plan.faults.relist ? 20_000 : this.random() * 300);
      await this.#asGame(grant.serverId, label('playing'));
    };
    const listener = () => {
      for (const grant of this.oracle.grantsOf(key))
        if (!loading.has(grant) && loading.add(grant) && this.random() < 0.7) load(grant);
    };
    this.cluster.servers.listeners.add(listener);
    return () => this.cluster.servers.listeners.delete(listener);
  }

  async #arrive(party, player, grant) {
    const without = (current, list) => ({
      ...current.lists.get(list),
      values: valuesOf(current, list).filter((each) => each !== player),
    });
    const isLetIn = await this.#asGame(grant.serverId, (current) => {
      if (party.isReleased || grant.endedAt !== undefined || !valuesOf(current, 'expected').includes(player))
        return undefined;
      this.oracle.inside(grant.serverId).add(player);
      return { lists: new Map(current.lists).set('expected', without(current, 'expected')) };
    });
    if (!isLetIn || this.random() < 0.7) return;
    await sleep(this.random() * 3000);
    await this.#asGame(grant.serverId, (current) => {
      if (!this.oracle.inside(grant.serverId).delete(player)) return undefined;
      return {
        lists: new Map(current.lists).set('players', without(current, 'players')),
        ...this.#counted(current, -1n),
      };
    });
  }

  #counted({ counters }, change) {
    const players = counters.get('players');
    return { counters: new Map([['players', { ...players, count: players.count + change }]]) };
  }

  #inMatch() {
    return [...this.cluster.servers.items.values()].filter(({ state }) => state === 'Allocated');
  }

  /** A friend joins a player who is inside, and Usher is not asked. */
  #walkIn(friend) {
    const lobby = this.#pick(
      this.#inMatch().filter((each) => each.lists.size > 0 && this.oracle.inside(idOf(each)).size > 0),
    );
    return this.#asGame(lobby && idOf(lobby), (current) => {
      if (current.counters.get('players').count >= SEATS || this.oracle.inside(idOf(current)).size === 0)
        return undefined;
      this.oracle.inside(idOf(current)).add(friend);
      const players = { ...current.lists.get('players'), values: [...valuesOf(current, 'players'), friend] };
      return { lists: new Map(current.lists).set('players', players), ...this.#counted(current, 1n) };
    });
  }

  /** The game empties itself and returns to Ready, with its label as it was. */
  #matchEnds() {
    const match = this.#pick(this.#inMatch());
    if (!match || this.cluster.isDown) return;
    const { counters, lists } = emptyServer(match.labels.get('kind'), '');
    this.oracle.inside(idOf(match)).clear();
    this.cluster.put({ ...match, state: 'Ready', counters, lists });
  }

  async #busyGame() {
    const match = this.#pick(this.#inMatch());
    for (let writes = 0; match && writes < 100; writes++) {
      await sleep(150);
      await this.#asGame(idOf(match), ({ labels }) => ({
        labels: new Map(labels).set('agones.dev/sdk-tick', `${writes}`),
      }));
    }
  }

  /** It reads and writes only format 1, and leaves the other annotation as it finds it. */
  #asOldReplica(id, change) {
    const current = this.#stored(id);
    if (this.cluster.isDown || !current) return undefined;
    const format1 = (ledger) => ledger && decodeLedger(encodeLedger(ledger));
    const write = {
      replica: 'old.000000',
      number: ++this.#oldWrites,
      stamp: `${new Date().toISOString()} ${this.#oldWrites}`,
    };
    const result = change(interpret({ ...current, ledger: format1(current.ledger) }, undefined, false), write);
    if (!result?.server) return undefined;
    const ledger = withDetails(
      format1(signed(result.server, write).ledger),
      current.ledger && encodeDetails(current.ledger),
    );
    this.oracle.landed(current, this.cluster.write(current, { ...result.server, ledger }).stored);
    return result;
  }

  async #oldReplicaGrants(key) {
    const hasRoom = ({ state, counters }) => counters.get('players')?.count < SEATS && state !== 'Shutdown';
    const [lobby] = [this.#inMatch(), [...this.cluster.servers.items.values()]]
      .map((all) => this.#pick(all.filter(hasRoom)))
      .filter(Boolean);
    const claim = { keyHash: hashKey(key), requestHash: 'old', holder: key };
    const id = lobby && idOf(lobby);
    const granted = this.#asOldReplica(id, (current, write) =>
      grant(current, request(joining([key], ['players'])), write, claim),
    );
    if (!granted) return;
    if (this.random() < 0.3) {
      await sleep(this.random() * 100);
      this.#asOldReplica(id, (current) => ({ server: giveBack(current, granted.hold) }));
      return;
    }
    const party = { key, players: [key] };
    const [told] = this.oracle.grantsOf(key);
    this.#goIn(party, told);
    if (this.random() < this.plan.released) await sleep(this.random() * 3000).then(() => this.#release(party, told));
  }
}
