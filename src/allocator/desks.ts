import type { UsherError } from '../allocation/errors.js';
import { idOf, isNewer, type GameServer } from '../allocation/game-server.js';
import type { Write } from '../allocation/grants.js';
import type { Entry } from '../inventory/catalog.js';
import type { Inventory } from '../inventory/inventory.js';
import type { Query } from '../inventory/query.js';
import type { Applied, Change, ChangeResult } from './change.js';
import { Desk, type Office } from './desk.js';
import type { Lanes } from './lanes.js';
import type { Report } from './report.js';
import type { Store, WriteOptions, WriteOutcome } from './store.js';
import { TokenBucket } from './token-bucket.js';

export interface WriteLimits {
  readonly maxConcurrent: number;
  readonly rate?: { readonly perSecond: number; readonly burst: number } | undefined;
}

/** With this many writes stuck in doubt, new calls would only tie up more servers. */
const TROUBLED_DESKS_TOLERATED = 16;
const LONGEST_TURN_WAIT_MS = 100;

/** Every server that this replica is changing, and the limits on writing to them. */
export class Desks implements Office {
  onProgress: (desk: Desk) => void = () => undefined;

  private readonly open = new Map<Entry, Desk>();
  private readonly due = new Set<Desk>();
  private readonly troubled = new Set<Desk>();
  private readonly bucket: TokenBucket | undefined;
  private writing = 0;
  private writes = 0;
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
    if (this.troubled.size < TROUBLED_DESKS_TOLERATED) return undefined;
    const [desk] = this.troubled;
    return desk?.trouble;
  }

  /** The change counts in the inventory by the time this returns. */
  submit<T extends Applied>(entry: Entry | undefined, change: Change<T>): Promise<ChangeResult<T>> {
    const pencilled = entry && Desk.pencil(entry, change);
    if (!pencilled) return Promise.resolve({ kind: 'void' });
    let desk = this.open.get(entry);
    if (!desk) this.open.set(entry, (desk = new Desk(entry, this)));
    return desk.submit(change, pencilled);
  }

  /** A desk whose server would match if its pending changes came to nothing. */
  withholding(namespace: string, queries: readonly Query[]): Desk | undefined {
    for (const [{ observed, listing }, desk] of this.open) {
      if (observed.namespace !== namespace) continue;
      const unchanged = { ...listing, server: observed, outdated: false };
      if (queries.some((query) => this.inventory.offers(unchanged, query))) return desk;
    }
    return undefined;
  }

  /** Takes in a version from the store, unless a newer one is known. */
  observe(server: GameServer): void {
    const entry = this.inventory.get(idOf(server));
    if (!entry) this.inventory.add(server);
    else if (isNewer(server.version, entry.observed.version)) {
      entry.observed = server;
      const desk = this.open.get(entry);
      if (desk) desk.observed();
      else this.inventory.list(entry, server);
    }
  }

  remove(entry: Entry): void {
    const desk = this.open.get(entry);
    desk?.close();
    this.inventory.remove(entry);
    if (desk) this.progressed(desk);
  }

  close(): void {
    for (const desk of this.open.values()) desk.close();
    this.open.clear();
    this.due.clear();
  }

  newWrite(): Write {
    // Games detect a re-allocation by a changed stamp, so the digits below the millisecond keep stamps apart.
    const nanoseconds = String(Math.floor(this.setup.random() * 1e6)).padStart(6, '0');
    const stamp = `${new Date().toISOString().slice(0, -1)}${nanoseconds}Z`;
    return { replica: this.setup.replica, number: ++this.writes, stamp };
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

  schedule(desk: Desk): void {
    this.due.add(desk);
    this.setPump();
  }

  reconnect(): void {
    this.store.reconnect();
  }

  progressed(desk: Desk): void {
    if (desk.isIdle) {
      this.open.delete(desk.entry);
      this.due.delete(desk);
    }
    if (desk.trouble && !desk.isIdle) this.troubled.add(desk);
    else this.troubled.delete(desk);
    this.onProgress(desk);
  }

  /** Waits for no timer: only for the end of this turn of the event loop, so that calls read together share a write. */
  private setPump(): void {
    if (this.isPumpSet || this.due.size === 0) return;
    this.isPumpSet = true;
    setImmediate(this.pump);
  }

  private readonly pump = (): void => {
    this.isPumpSet = false;
    for (const desk of this.due) {
      if (this.writing >= this.setup.limits.maxConcurrent) return;
      const waitMs = this.bucket?.msUntilToken() ?? 0;
      if (waitMs > 0) {
        this.isPumpSet = true;
        setTimeout(this.pump, waitMs);
        return;
      }
      this.due.delete(desk);
      void desk.send();
    }
  };
}
