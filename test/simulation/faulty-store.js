import { unavailable } from '../../dist/allocation/errors.js';

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A Store on a MemoryCluster across a bad network: late, silent and broken watches, and lost or late writes. */
export class FaultyStore {
  #backlog = [];
  #isDelivering = false;
  #isSilent = false;
  #isClosed = false;

  /** `faults` holds each fault's probability, and may be changed while this runs. */
  constructor(cluster, random, faults, onLanded) {
    Object.assign(this, { cluster, random, faults, onLanded });
  }

  watchNodes(watcher) {
    queueMicrotask(() => (watcher.listStarted(), watcher.listEnded('0')));
  }

  watchServers(_namespace, watcher) {
    this.watcher = watcher;
    this.listener = ({ type, item }) => {
      if (this.#happens('relist')) return this.#relist();
      if (this.#happens('silence')) this.#goSilent();
      this.#enqueue(() => watcher[type](item));
    };
    this.cluster.servers.listeners.add(this.listener);
    this.#relist();
  }

  async write(before, after, { isWanted }) {
    await sleep(this.#latency());
    if (this.#isClosed || !isWanted()) return { kind: 'unsent' };
    if (this.#happens('unsent')) return { kind: 'unsent', cause: 'refused' };
    if (this.#happens('throttled')) return { kind: 'throttled', retryInMs: 200 };
    if (this.#happens('rejected')) return { kind: 'rejected', error: unavailable('forbidden') };
    const land = () => {
      const outcome = this.cluster.write(before, after);
      if (outcome.kind === 'written') this.onLanded(before, outcome.stored);
      return outcome;
    };
    if (this.#happens('lostRequest')) return { kind: 'unknown', cause: 'reset' };
    if (this.#happens('lateRequest')) {
      setTimeout(land, this.random() * 1500);
      return { kind: 'unknown', cause: 'timeout' };
    }
    await sleep(this.#latency());
    const outcome = land();
    await sleep(this.#latency());
    return this.#happens('lostReply') ? { kind: 'unknown', cause: 'reset' } : outcome;
  }

  recordEvent() {}

  reconnect() {
    this.#isSilent = false;
    this.#deliver();
  }

  close() {
    this.#isClosed = true;
    this.cluster.servers.listeners.delete(this.listener);
  }

  #happens(fault) {
    return this.random() < (this.faults[fault] ?? 0);
  }

  #latency() {
    return this.random() * (this.#happens('slow') ? 400 : 6);
  }

  #goSilent() {
    this.#isSilent = true;
    setTimeout(() => this.reconnect(), 5000);
  }

  /** Whatever was not yet delivered is lost, and so is all that happens until the list is taken. */
  #relist() {
    this.#backlog = [];
    this.#enqueue(async () => {
      this.watcher.listStarted();
      await sleep(this.#latency() * 20);
      const { version } = this.cluster;
      const items = [...this.cluster.servers.items.values()];
      this.#backlog = [];
      for (const item of items) {
        this.watcher.listed(item);
        if (this.random() < 0.1) await sleep(2);
      }
      this.watcher.listEnded(version);
    });
  }

  #enqueue(step) {
    this.#backlog.push(step);
    this.#deliver();
  }

  async #deliver() {
    if (this.#isDelivering) return;
    this.#isDelivering = true;
    while (this.#backlog.length > 0 && !this.#isSilent && !this.#isClosed) {
      await sleep(this.#latency() / 4);
      if (!this.#isClosed) await this.#backlog.shift()?.();
    }
    this.#isDelivering = false;
  }
}
