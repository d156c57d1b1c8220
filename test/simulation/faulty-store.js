import { unavailable } from '../../dist/protocol/errors.js';
import { idOf } from '../../dist/model/game-server.js';

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const WATCH_RENEWAL_MS = 20_000;
/** A list waits for a late cache, and then goes to etcd. */
const LONGEST_CACHE_WAIT_MS = 3000;

/** One replica's Store, across a bad network: late, silent and broken watches, and lost or late writes. */
export class FaultyStore {
  /** The newest version that the watch has delivered, and how many restores had come before its list. */
  cursor = 0;
  listedAfterRestores = -1;
  /** A write has met a server that differs from the replica's view, since a restore that the view predates. */
  isContradicted = false;

  #backlog = [];
  #isDelivering = false;
  #isSilent = false;
  #isClosed = false;
  #wasDown = false;
  #lists = 0;
  #repliedVersion = 0;
  #troubleAt = new Map();

  /** `link.faults` holds each fault's probability, and may be changed while this runs. */
  constructor(cluster, random, link, onLanded) {
    Object.assign(this, { cluster, random, link, onLanded });
  }

  /** When a fault last touched this replica's calls in the namespace. */
  lastTroubleIn(namespace) {
    const isBlind = this.cluster.isDown || this.#isSilent || this.listedAfterRestores < this.cluster.restores;
    return isBlind
      ? performance.now()
      : Math.max(...['', namespace].map((key) => this.#troubleAt.get(key) ?? -Infinity));
  }

  watchNodes(watcher) {
    queueMicrotask(() => (watcher.listStarted(), watcher.listEnded('0')));
  }

  watchFleets(_namespace, fleets, sets) {
    queueMicrotask(() => {
      for (const watcher of [fleets, sets]) watcher.listStarted();
      for (const fleet of this.cluster.fleets.items.values()) fleets.listed(fleet);
      for (const watcher of [fleets, sets]) watcher.listEnded('0');
    });
  }

  watchLeases(watcher) {
    setTimeout(() => {
      watcher.listStarted();
      for (const lease of Object.values(this.cluster.leaseOf)) watcher.listed(lease);
      watcher.listEnded('0');
      this.cluster.leaseListeners.add((lease) => setTimeout(() => watcher.changed(lease), this.link.lagMs));
    }, this.link.roundTripMs);
  }

  now() {
    return Date.now();
  }

  watchServers(_namespace, watcher) {
    this.watcher = watcher;
    this.cluster.servers.listeners.add(this.#onChange);
    this.cluster.outageListeners.add(this.#onOutage);
    this.#onOutage();
    this.renewal = setInterval(() => this.reconnect(), WATCH_RENEWAL_MS);
    this.#list();
  }

  async write(before, after, { isWanted, timeoutMs }) {
    await sleep(this.#jitter());
    if (this.#isClosed || !isWanted()) return { kind: 'unsent' };
    const webhook = this.cluster.webhooks.get(before.namespace);
    if (webhook && webhook !== 'strips') return this.#webhookAnswers(webhook, before.namespace, timeoutMs);
    if (this.cluster.isDown || this.#happens('unsent')) return { kind: 'unsent', cause: 'refused' };
    if (this.#happens('throttled')) return { kind: 'throttled', retryInMs: 200 };
    if (this.#happens('rejected')) return { kind: 'rejected', error: unavailable('forbidden') };
    if (this.#happens('lostRequest')) return { kind: 'unknown', cause: 'reset' };

    const { restores } = this.cluster;
    const land = () => {
      if (this.cluster.isDown || restores !== this.cluster.restores) return undefined;
      const outcome = this.cluster.write(before, after);
      if (outcome.kind === 'written') this.onLanded(before, outcome.stored);
      return outcome;
    };
    if (this.#happens('lateRequest')) {
      setTimeout(land, this.random() * 1500);
      return { kind: 'unknown', cause: 'timeout' };
    }
    const turn = this.cluster.writeLimit?.turn();
    if (turn && (await Promise.race([turn, sleep(timeoutMs).then(() => 'late')]))) {
      turn.then(land);
      return { kind: 'unknown', cause: 'timeout' };
    }
    const outcome = await this.#roundTrip(land);
    if (!outcome) return { kind: 'unknown', cause: 'reset' };
    if (outcome.kind !== 'written' && this.listedAfterRestores < restores) this.isContradicted = true;
    return outcome;
  }

  async read(server) {
    const answer = () => {
      const stored = this.cluster.servers.items.get(idOf(server));
      return stored ? { kind: 'found', stored } : { kind: 'gone' };
    };
    return (await this.#roundTrip(answer)) ?? { kind: 'failed' };
  }

  recordEvent() {}

  /** As on a real API server, a new watch comes with a look at the current revision. */
  reconnect() {
    if (this.#isSilent) this.#troubleAt.set('', performance.now());
    this.#isSilent = false;
    this.#deliver();
    if (this.watchedAfterRestores === this.cluster.restores) return;
    const lists = this.#lists;
    this.#roundTrip(() => true).then((isAnswered) => {
      if (!isAnswered || lists !== this.#lists) return;
      if (this.cluster.revision < Math.max(this.cursor, this.#repliedVersion)) this.noteRestore();
      else this.#list();
    });
  }

  noteRestore() {
    this.#repliedVersion = 0;
    this.watcher.rewound();
    this.#list();
  }

  close() {
    this.#isClosed = true;
    clearInterval(this.renewal);
    this.cluster.servers.listeners.delete(this.#onChange);
    this.cluster.outageListeners.delete(this.#onOutage);
  }

  #onChange = ({ type, item }) => {
    // A watch from a version that the store has yet to reach stays silent.
    if (this.watchedAfterRestores !== this.cluster.restores) return;
    if (this.#happens('relist')) return this.#list();
    if (this.#happens('silence')) this.#isSilent = true;
    this.#enqueue(() => {
      this.cursor = Number(item.version);
      this.watcher[type](item);
    }, this.link.lagMs);
  };

  #onOutage = () => {
    if (this.#wasDown === this.cluster.isDown) return;
    this.#wasDown = this.cluster.isDown;
    this.#troubleAt.set('', performance.now());
    if (this.cluster.isDown) return this.watcher.failing({ kind: 'unreachable', cause: 'refused' });
    // A resumed watch cannot tell that the store was restored, but a bumped revision makes it expire.
    const hasExpired = this.listedAfterRestores < this.cluster.restores && this.cluster.revision > this.cursor;
    if (this.listedAfterRestores < this.cluster.restores) this.#backlog = [];
    if (hasExpired) this.#list();
    else this.watcher.failing(undefined);
    this.#deliver();
  };

  async #webhookAnswers(webhook, namespace, timeoutMs) {
    this.#troubleAt.set(namespace, performance.now());
    await sleep(webhook === 'hangs' ? timeoutMs : this.link.roundTripMs);
    this.#troubleAt.set(namespace, performance.now());
    return webhook === 'throttles' ? { kind: 'throttled', retryInMs: 1000 } : { kind: 'unknown', cause: 'a webhook' };
  }

  /** Undefined if the reply is lost. */
  async #roundTrip(answer) {
    const { restores } = this.cluster;
    await sleep(this.#jitter() + this.link.roundTripMs / 2);
    const reply = this.cluster.isDown ? undefined : answer();
    await sleep(this.#jitter() + this.link.roundTripMs / 2);
    const isLost = this.#isClosed || this.cluster.isDown || restores !== this.cluster.restores;
    if (isLost || this.#happens('lostReply')) return undefined;
    this.#repliedVersion = Math.max(this.#repliedVersion, reply?.stored?.version ?? 0);
    return reply;
  }

  #happens(fault) {
    const happens = this.random() < (this.link.faults[fault] ?? 0);
    if (happens) this.#troubleAt.set('', performance.now());
    return happens;
  }

  #jitter() {
    return this.random() * (this.#happens('slow') ? 400 : 4);
  }

  /** Whatever was not yet delivered is lost, and so is all that happens until the list is taken. */
  #list() {
    const list = ++this.#lists;
    // The first list is no fault, and must not excuse what follows it.
    const noteTrouble = () => list > 1 && this.#troubleAt.set('', performance.now());
    this.#backlog = [];
    this.#isSilent = false;
    this.#enqueue(async () => {
      noteTrouble();
      this.watcher.listStarted();
      await sleep(this.#jitter() * 20 + (list > 1 ? Math.min(this.link.lagMs, LONGEST_CACHE_WAIT_MS) : 0));
      if (list !== this.#lists) return;
      const { version, restores } = this.cluster;
      const items = [...this.cluster.servers.items.values()];
      this.#backlog = [];
      this.watchedAfterRestores = restores;
      for (const item of items) {
        if (list !== this.#lists) return;
        this.watcher.listed(item);
        if (this.random() < 0.1) await sleep(2);
      }
      if (list !== this.#lists) return;
      Object.assign(this, { cursor: Number(version), listedAfterRestores: restores, isContradicted: false });
      noteTrouble();
      this.watcher.listEnded(version);
    });
  }

  #enqueue(step, lagMs = 0) {
    const dueAt = performance.now() + lagMs + this.link.roundTripMs / 2 + this.#jitter() / 4;
    // The later a watch is, the more of its events arrive in one piece.
    const pieceMs = Math.max(1, lagMs / 20);
    this.#backlog.push({ step, dueAt: Math.ceil(dueAt / pieceMs) * pieceMs });
    this.#deliver();
  }

  async #deliver() {
    if (this.#isDelivering) return;
    this.#isDelivering = true;
    const isFlowing = () => !this.#isSilent && !this.#isClosed && !this.cluster.isDown;
    while (this.#backlog.length > 0 && isFlowing()) {
      const earlyMs = this.#backlog[0].dueAt - performance.now();
      const wait = earlyMs > 0 ? sleep(Math.ceil(earlyMs)) : this.#backlog.shift().step();
      if (wait) await wait;
    }
    this.#isDelivering = false;
  }
}
