import type { UsherError } from '../../allocation/errors.js';
import { idOf, isNewer, type GameServer } from '../../allocation/game-server.js';
import type { Write } from '../../allocation/grants.js';
import type { Entry } from '../../inventory/catalog.js';
import type { Inventory } from '../../inventory/inventory.js';
import type { Query } from '../../inventory/query.js';
import type { Applied, Change, ChangeResult } from './change.js';
import { WriteQueue, type Office } from './write-queue.js';
import type { Lanes } from '../choose/lanes.js';
import type { Report } from '../report.js';
import type { Store, WriteOptions, WriteOutcome } from '../../store/store.js';
import { TokenBucket } from '../../store/token-bucket.js';

export interface WriteLimits {
  readonly maxConcurrent: number;
  readonly rate?: { readonly perSecond: number; readonly burst: number } | undefined;
}

/** With this many writes stuck in doubt, new calls would only tie up more servers. */
const TROUBLED_QUEUES_TOLERATED = 16;
const LONGEST_TURN_WAIT_MS = 100;

/** Every server that this replica is changing, and the limits on writing to them. */
export class WriteScheduler implements Office {
  onProgress: (queue: WriteQueue) => void = () => undefined;

  private readonly open = new Map<Entry, WriteQueue>();
  private readonly due = new Set<WriteQueue>();
  private readonly troubled = new Set<WriteQueue>();
  private readonly bucket: TokenBucket | undefined;
  private writing = 0;
  private writesBegun = 0;
  private isPumpSet = false;
  private usualWriteMs = 0;

  constructor(
    readonly inventory: Inventory,
    private readonly store: Store,
    private readonly lanes: Lanes,
    private readonly setup: { replica: string; limits: WriteLimits; report: Report; random: () => number },
  ) {
    const { rate } = setup.limits;
    this.bucket = rate && new TokenBucket(rate.perSecond, rate.burst);
  }

  /** Why no further write should be started, if so. */
  get trouble(): UsherError | undefined {
    if (this.troubled.size < TROUBLED_QUEUES_TOLERATED) return undefined;
    const [queue] = this.troubled;
    return queue?.trouble;
  }

  /** The change counts in the inventory by the time this returns. */
  submit<T extends Applied>(entry: Entry | undefined, change: Change<T>): Promise<ChangeResult<T>> {
    const projected = entry && WriteQueue.project(entry, change);
    if (!projected) return Promise.resolve({ kind: 'void' });
    let queue = this.open.get(entry);
    if (!queue) this.open.set(entry, (queue = new WriteQueue(entry, this)));
    return queue.submit(change, projected);
  }

  /** A queue whose server would match if its pending changes came to nothing. */
  withholding(namespace: string, queries: readonly Query[]): WriteQueue | undefined {
    for (const [{ observed, listing }, queue] of this.open) {
      if (observed.namespace !== namespace) continue;
      const unchanged = { ...listing, server: observed, outdated: false };
      if (queries.some((query) => this.inventory.offers(unchanged, query))) return queue;
    }
    return undefined;
  }

  /** Takes in a version from the store, unless a newer one is known. */
  observe(server: GameServer): void {
    const entry = this.inventory.get(idOf(server));
    if (!entry) this.inventory.add(server);
    else if (isNewer(server.version, entry.observed.version)) {
      entry.observed = server;
      const queue = this.open.get(entry);
      if (queue) queue.observed();
      else this.inventory.project(entry, server);
    }
  }

  remove(entry: Entry): void {
    const queue = this.open.get(entry);
    queue?.close();
    this.inventory.remove(entry);
    if (queue) this.progressed(queue);
  }

  close(): void {
    for (const queue of this.open.values()) queue.close();
    this.open.clear();
    this.due.clear();
  }

  newWrite(): Write {
    // Games detect a re-allocation by a changed stamp, so the digits below the millisecond keep stamps apart.
    const nanoseconds = String(Math.floor(this.setup.random() * 1e6)).padStart(6, '0');
    const stamp = `${new Date().toISOString().slice(0, -1)}${nanoseconds}Z`;
    return { replica: this.setup.replica, number: ++this.writesBegun, stamp };
  }

  async write(before: GameServer, after: GameServer, options: WriteOptions): Promise<WriteOutcome> {
    const begun = performance.now();
    this.bucket?.take();
    this.writing++;
    const outcome = await this.store.write(before, after, options);
    this.writing--;
    const ms = performance.now() - begun;
    if (outcome.kind === 'written') this.usualWriteMs += (ms - this.usualWriteMs) / 8;
    this.setup.report.wrote(outcome.kind, ms / 1000);
    this.setPump();
    return outcome;
  }

  msUntilTurn(server: GameServer): number {
    return Math.min(LONGEST_TURN_WAIT_MS, this.lanes.turnsAhead(server) * this.usualWriteMs);
  }

  schedule(queue: WriteQueue): void {
    this.due.add(queue);
    this.setPump();
  }

  reconnect(): void {
    this.store.reconnect();
  }

  progressed(queue: WriteQueue): void {
    if (queue.isIdle) {
      this.open.delete(queue.entry);
      this.due.delete(queue);
    }
    if (queue.trouble && !queue.isIdle) this.troubled.add(queue);
    else this.troubled.delete(queue);
    this.onProgress(queue);
  }

  /** Waits for no timer: only for the end of this turn of the event loop, so that calls read together share a write. */
  private setPump(): void {
    if (this.isPumpSet || this.due.size === 0) return;
    this.isPumpSet = true;
    setImmediate(this.pump);
  }

  private readonly pump = (): void => {
    this.isPumpSet = false;
    for (const queue of this.due) {
      if (this.writing >= this.setup.limits.maxConcurrent) return;
      const waitMs = this.bucket?.msUntilToken() ?? 0;
      if (waitMs > 0) {
        this.isPumpSet = true;
        setTimeout(this.pump, waitMs);
        return;
      }
      this.due.delete(queue);
      void queue.send();
    }
  };
}
