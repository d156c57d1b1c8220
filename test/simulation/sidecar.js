import { sleep } from './faulty-store.js';

const WRITE_DELAY_MS = 500;
/** Between reading its cache and its patch landing. Any other write in that time makes it lose. */
const RACE_MS = 10;
const HARMLESS_OUTAGE_MS = 10_000;

/** After 30 to 45 s, Agones 1.60 sidecars saw their servers again 27 to 73 s late. */
const backOffAfter = (outageMs, random) =>
  outageMs <= HARMLESS_OUTAGE_MS ? random * Math.min(outageMs, 3000) : outageMs * (0.9 + random * 0.72);

/**
 * The Agones sidecar of one server. It acknowledges a change at once, from its cache, and writes it later: labels,
 * counters and lists each by itself. After an outage its cache stays as it was for a long time.
 */
export class Sidecar {
  /** Its last write of counters or lists left any of them above zero. */
  hasLeftPlayers = false;
  /** Every label that the game has ever set. Each write of labels has them all. */
  #labels = new Map();
  #countChanges = [];
  #listChanges = [];
  #flushing = new Map();
  #staleView;
  #cutOffAt;
  #outages = 0;
  #silentUntil = 0;

  constructor(cluster, id, random) {
    Object.assign(this, { cluster, id, random });
    cluster.outageListeners.add(this.#followOutage);
  }

  get isBlind() {
    return this.#staleView !== undefined;
  }

  get isIdle() {
    return this.#flushing.size === 0;
  }

  /** Resolves once all that it has acknowledged is written. */
  get written() {
    return Promise.all(this.#flushing.values());
  }

  setLabel(key, value) {
    this.#labels.set(`agones.dev/sdk-${key}`, value);
    this.#flushSoon('labels', ({ labels }) => ({ labels: new Map([...labels, ...this.#labels]) }));
  }

  changeCount(change, name = 'players') {
    this.#changeCounter(name, (count) => count + change);
  }

  setCount(count, name = 'players') {
    this.#changeCounter(name, () => count);
  }

  /** Its API server has frozen, and no other has. */
  fallSilent(ms) {
    this.#silentUntil = performance.now() + ms;
  }

  appendValue(list, value) {
    this.#changeList(list, (values) => [...new Set([...values, value])]);
  }

  /** False if its cache does not show the value. */
  deleteValue(list, value) {
    if (!this.#withListChanges(this.#view).get(list).values.includes(value)) return false;
    this.#changeList(list, (values) => values.filter((each) => each !== value));
    return true;
  }

  get #stored() {
    return this.cluster.servers.items.get(this.id);
  }

  get #view() {
    return this.#staleView ?? this.#stored;
  }

  #withListChanges({ lists }) {
    const changed = new Map(lists);
    for (const [name, change] of this.#listChanges)
      changed.set(name, { ...changed.get(name), values: change(changed.get(name).values) });
    return changed;
  }

  #changeCounter(name, change) {
    this.#countChanges.push([name, change]);
    this.#flushSoon('counters', (server) => {
      const counters = new Map(server.counters);
      for (const [each, apply] of this.#countChanges.splice(0))
        counters.set(each, { ...counters.get(each), count: apply(counters.get(each).count) });
      for (const [each, counter] of counters) if (counter.count < 0n) counters.set(each, { ...counter, count: 0n });
      return { counters };
    });
  }

  #changeList(list, change) {
    this.#listChanges.push([list, change]);
    this.#flushSoon('lists', (server) => {
      const lists = this.#withListChanges(server);
      this.#listChanges = [];
      return { lists };
    });
  }

  #flushSoon(kind, change) {
    if (!this.#flushing.has(kind)) this.#flushing.set(kind, this.#flush(kind, change));
  }

  async #flush(kind, change) {
    for (;;) {
      await sleep(Math.max(WRITE_DELAY_MS - RACE_MS, this.#silentUntil - performance.now()));
      const { version } = this.#view;
      await sleep(RACE_MS);
      if (!this.cluster.reaches(this.#stored.nodeName) || version !== this.#stored.version) continue;
      this.#flushing.delete(kind);
      const stored = this.cluster.put({ ...this.#stored, ...change(this.#stored) });
      this.#staleView &&= stored;
      if (kind !== 'labels')
        this.hasLeftPlayers = [...stored.counters.values(), ...stored.lists.values()].some(
          (each) => each.count || each.values?.length,
        );
      return;
    }
  }

  #followOutage = async () => {
    const isCutOff = !this.cluster.reaches(this.#stored.nodeName);
    if (isCutOff === (this.#cutOffAt !== undefined)) return;
    const outage = ++this.#outages;
    const lastedMs = performance.now() - this.#cutOffAt;
    this.#cutOffAt = isCutOff ? performance.now() : undefined;
    this.#staleView ??= this.#stored;
    if (isCutOff) return;
    await sleep(backOffAfter(lastedMs, this.random()));
    if (outage === this.#outages) this.#staleView = undefined;
  };
}
