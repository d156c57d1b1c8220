// Matchmakers that crash, games of every kind, and sidecars that fall silent with no sign to Usher.
import { idOf } from '../../../dist/model/game-server.js';
import { decodeFleet } from '../../../dist/store/kubernetes/fleet-json.js';
import { decodeGameServer } from '../../../dist/store/kubernetes/game-server-json.js';
import { OWNER, seeded, serverObject } from '../../support/fleet.js';
import { allocatorOn, callOf, grantCallOf, QUIET } from '../../support/in-memory.js';
import { times } from '../../support/processes.js';
import { advance, resetTime } from '../clock.js';
import { SimulatedControlPlane } from '../control-plane.js';
import { FaultyStore, sleep } from '../faulty-store.js';
import { Game, GAME_KINDS } from './games.js';
import { EMPTY_FOR_MS, EndingsOracle } from './oracle.js';

const DEFAULTS = {
  isAnnotated: false,
  counter: 'players',
  matches: 48,
  /** The share of matches whose sidecar is silent, from about when they begin. */
  silent: 0.4,
  roundTripMs: 0,
  lagMs: 0,
  faults: {},
  crashes: 0,
  episodes: [],
};
const START_MS = 11_000;
const BUSY_MS = 90_000;
const LONGEST_STAY_MS = 240_000;
/** client-go leaves a frozen API server after 45 s, and a sidecar was seen to back off for longer still. */
const SILENCE_MS = [45_000, 100_000];
const SETTLING_MS = 900_000;
const MATCHMAKERS = ['no key', 'releases', 'confirms late'];
const NODE = 'node-0';

export class EndingsWorld {
  cluster = new SimulatedControlPlane();
  games = new Map();
  #started = 0;

  constructor(seed, plan) {
    this.plan = { ...DEFAULTS, ...plan };
    this.random = seeded(seed);
    const { faults, roundTripMs, lagMs } = this.plan;
    this.link = { faults, roundTripMs, lagMs };
    this.oracle = new EndingsOracle(this);
    for (const kind of Object.keys(GAME_KINDS)) this.#addFleet(kind);
    this.cluster.keepRenewingLease(NODE);
    this.replicas = times(3, () => this.#startReplica());
  }

  async run() {
    const { plan } = this;
    const at = (count, withinMs, action) =>
      times(count, (index) => sleep(START_MS + this.random() * withinMs).then(() => action(index)));
    at(plan.matches, BUSY_MS, (index) => this.#makeMatch(`match-${index}`));
    at(plan.crashes, LONGEST_STAY_MS, () => this.#crash());
    for (const episode of plan.episodes) sleep(START_MS).then(() => episode(this));
    await advance(START_MS + BUSY_MS + LONGEST_STAY_MS);
    this.link.faults = {};
    await advance(SETTLING_MS);
    this.breaches = this.oracle.finalBreaches();
    for (const allocator of this.replicas) allocator.close();
    resetTime();
    return this;
  }

  #pick(items) {
    return items[Math.floor(this.random() * items.length)];
  }

  #addFleet(kind) {
    const { isAnnotated, counter, matches } = this.plan;
    const annotations = isAnnotated ? { 'usher.dev/players': counter, 'usher.dev/empty-for': `${EMPTY_FOR_MS}ms` } : {};
    const fleet = decodeFleet({ metadata: { namespace: 'default', name: kind, annotations } });
    this.cluster.fleets.items.set(idOf(fleet), fleet);
    const counts = Object.entries({ players: 0, [counter]: 0, ...GAME_KINDS[kind].more });
    const counters = Object.fromEntries(counts.map(([name, count]) => [name, { count, capacity: 100 }]));
    for (const name of times(matches / 3, (index) => `${kind}-${index}`)) {
      const json = serverObject({ name, node: NODE, labels: { 'agones.dev/fleet': kind }, counters });
      json.metadata.ownerReferences = [{ ...OWNER, name: kind }];
      const id = idOf(this.cluster.put(decodeGameServer(json)));
      this.games.set(id, new Game(this, id, kind, counter));
    }
  }

  #startReplica() {
    const store = new FaultyStore(this.cluster, this.random, this.link, () => {});
    const report = { ...QUIET, reclaimed: (_entry, cause) => this.oracle.note(`reclaimed: ${cause}`) };
    return allocatorOn(store, {
      replica: `replica.${String(++this.#started).padStart(6, '0')}`,
      report,
      random: this.random,
    });
  }

  #crash() {
    this.replicas[0].close();
    this.replicas[0] = this.#startReplica();
  }

  async #makeMatch(key) {
    const [matchmaker, size, hasSeat] = [this.#pick(MATCHMAKERS), this.#pick([1, 2, 4]), this.random() < 0.6];
    const json = {
      gameServerSelectors: [{ matchLabels: { 'agones.dev/fleet': this.#pick(Object.keys(GAME_KINDS)) } }],
      counters: hasSeat ? { players: { action: 'Increment', amount: size } } : {},
    };
    const options = matchmaker !== 'no key' && {
      idempotencyKey: key,
      confirmWithinMs: matchmaker === 'confirms late' ? 10_000 : undefined,
    };
    const ask = (method, ...args) => {
      const replica = this.#pick(this.replicas);
      return replica[method](...args).catch(() => undefined);
    };
    const allocation = await ask('allocate', callOf(json, { ...options }));
    if (!allocation) return;
    const game = this.games.get(idOf(allocation.server));
    const [shortest, longest] = SILENCE_MS;
    if (this.random() < this.plan.silent) game.sidecar.fallSilent(shortest + this.random() * (longest - shortest));

    // Otherwise the matchmaker has crashed, or the players have gone elsewhere.
    const arePlayersSent = this.random() < 0.7;
    const { match } = game;
    const stay = (player, seat) =>
      sleep(this.random() * 5000).then(() =>
        game.host(player, this.random() * LONGEST_STAY_MS, { hasSeat: seat, match }),
      );
    const stays = arePlayersSent ? times(size, (index) => stay(`${key}.${index}`, hasSeat)) : [];
    if (arePlayersSent && this.random() < 0.4) stay(`${key}.friend`, false);
    if (matchmaker === 'confirms late' && arePlayersSent && this.random() < 0.5) await ask('confirm', grantCallOf(key));
    if (matchmaker !== 'releases') return;
    // When all have left, when the host has, or while they play.
    await this.#pick([Promise.all(stays), stays[0], sleep(5000 + this.random() * 20_000)]);
    await ask('release', grantCallOf(key), false);
  }
}
