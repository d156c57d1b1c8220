import { isNewer } from '../../model/game-server.js';

/** A watch that has not shown a known change within this time is late. */
const PATIENCE_MS = 1000;
/** By then the store has been asked for its revision, and a restore would have been noticed. */
const SURPRISE_LASTS_MS = 45_000;

/** An older lag may be long over, and must not keep out the calls whose writes would show that. */
const LAG_TELLS_FOR_MS = 2000;

interface Awaited {
  readonly since: number;
  readonly wakes: (() => void)[];
}

const awaited = (): Awaited => ({ since: performance.now(), wakes: [] });

function arrived(item: Awaited | undefined): void {
  for (const wake of item?.wakes ?? []) wake();
}

/** How far a watch has got, and what the store's replies say that it has yet to show. */
export class WatchProgress {
  /** Everything up to this version has been shown. Empty if versions seen so far mean nothing. */
  cursor = '';

  /** Lowest first. */
  private readonly versions: (Awaited & { readonly version: string })[] = [];
  /** Servers that a write found changed or gone, for a reason that nothing has shown yet. Oldest first. */
  private readonly surprises = new Map<string, Awaited>();
  private readonly explainedByRead = new Set<string>();
  private advancedAt = 0;
  private usualLagMs: number | undefined;
  private lagNotedAt = -Infinity;
  private watchdog: NodeJS.Timeout | undefined;

  constructor(private readonly onLate: () => void) {}

  /** How long after a reply the watch shows the same version: usually, or right now if that is longer. */
  get lagMs(): number {
    return Math.max(this.usualLagMs ?? 0, this.behindMs);
  }

  /** The lag that a write which is sent now must reckon with. */
  get recentLagMs(): number {
    return performance.now() - this.lagNotedAt < LAG_TELLS_FOR_MS ? this.lagMs : this.behindMs;
  }

  hasReached(version: string): boolean {
    return !isNewer(version, this.cursor);
  }

  /** Whether a new write is unlikely to show within `ms`: the watch is late, and silent or that far behind. */
  isTooLateFor(ms: number): boolean {
    const { behindMs } = this;
    return behindMs >= PATIENCE_MS && (performance.now() - this.advancedAt >= PATIENCE_MS || behindMs >= ms);
  }

  /** A reply has shown this version. `wake` is called once the watch has too. */
  expect(version: string, wake?: () => void): void {
    if (this.hasReached(version)) {
      if (!wake) this.noteLag(0);
      return;
    }
    const at = this.versions.findLastIndex((each) => !isNewer(each.version, version));
    let item = this.versions[at];
    if (item?.version !== version) this.versions.splice(at + 1, 0, (item = { ...awaited(), version }));
    if (wake) item.wakes.push(wake);
    this.startWatchdog();
  }

  /** Calls `wake` when the oldest version that is awaited has been shown. */
  onCatchingUp(wake: () => void): void {
    this.versions[0]?.wakes.push(wake);
  }

  /** Whether the view was known at `time` to be wrong, and still is. If so, `wake` is called when that may have ended. */
  isWrongSince(time: number, wake: () => void): boolean {
    const [surprise] = this.surprises.values();
    const [oldest] = this.versions;
    const item = surprise && surprise.since <= time ? surprise : oldest && oldest.since <= time - PATIENCE_MS && oldest;
    if (item) item.wakes.push(wake);
    return Boolean(item);
  }

  surprised(serverId: string): void {
    if (!this.surprises.has(serverId)) this.surprises.set(serverId, awaited());
    this.startWatchdog();
  }

  explained(serverId: string): void {
    if (this.surprises.size === 0) return;
    arrived(this.surprises.get(serverId));
    this.surprises.delete(serverId);
    this.explainedByRead.delete(serverId);
  }

  /** A read has shown why the write failed. That clears the view only once the watch gives a sign of life. */
  explainedOnAdvance(serverId: string): void {
    if (this.surprises.has(serverId)) this.explainedByRead.add(serverId);
  }

  advance(version: string): void {
    for (const serverId of this.explainedByRead) this.explained(serverId);
    this.cursor = version;
    this.advancedAt = performance.now();
    while (this.versions[0] && this.hasReached(this.versions[0].version)) {
      this.noteLag(this.advancedAt - this.versions[0].since);
      arrived(this.versions.shift());
    }
  }

  explainAll(): void {
    for (const serverId of this.surprises.keys()) this.explained(serverId);
  }

  /** Forgets all versions, and wakes whoever waits for one. */
  reset(): void {
    this.cursor = '';
    for (const item of this.versions.splice(0)) arrived(item);
    this.explainAll();
  }

  close(): void {
    clearInterval(this.watchdog);
    this.watchdog = undefined;
  }

  private get behindMs(): number {
    const [oldest] = this.versions;
    return oldest ? performance.now() - oldest.since : 0;
  }

  private noteLag(ms: number): void {
    const sample = Math.min(ms, PATIENCE_MS);
    this.lagNotedAt = performance.now();
    this.usualLagMs = (3 * (this.usualLagMs ?? sample) + sample) / 4;
  }

  private startWatchdog(): void {
    this.watchdog ??= setInterval(() => {
      const now = performance.now();
      for (const [id, { since }] of this.surprises) if (now - since > SURPRISE_LASTS_MS) this.explained(id);
      const [surprise] = this.surprises.values();
      const since = Math.min(surprise?.since ?? Infinity, this.versions[0]?.since ?? Infinity);
      if (since === Infinity) this.close();
      else if (now - since >= PATIENCE_MS) this.onLate();
    }, PATIENCE_MS / 4);
  }
}
