import { unavailable, type UsherError } from '../../allocation/errors.js';
import type { GameServer } from '../../allocation/game-server.js';
import type { Write } from '../../allocation/grants.js';
import type { Entry } from '../../inventory/catalog.js';
import type { Inventory } from '../../inventory/inventory.js';
import { countSharing, type Applied, type Change, type ChangeResult } from './change.js';
import { Batch, isWanted, type Attempt, type Pending } from './batch.js';
import type { WriteOptions, WriteOutcome } from '../../store/store.js';

const WRITE_TIMEOUTS_MS = [3000, 6000];
const LONGEST_WRITE_TIMEOUT_MS = 15_000;
const RETRY_DELAYS_MS = [0, 100, 250, 500, 1000];
const LONGEST_RETRY_DELAY_MS = 2000;
const FAILURES_BEFORE_TELLING = 3;
/** How long the watch may take to bring the version that a conflict announced. */
const WATCH_PATIENCE_MS = 1000;
const OUTDATED_FOR_MS = 2000;
/** The API server abandons a request after a minute, so an older attempt can no longer land. */
const DOUBT_LASTS_MS = 70_000;

/** Stands in for the real write while a change is only queued. */
const PROJECTED: Write = { replica: '', number: 0, stamp: '' };
const LOST: ChangeResult = { kind: 'lost' };

/** What a queue needs from the office that it sits in. */
export interface Office {
  readonly inventory: Inventory;
  newWrite(): Write;
  write(before: GameServer, after: GameServer, options: WriteOptions): Promise<WriteOutcome>;
  /** How long to leave the server to other replicas first. */
  msUntilTurn(server: GameServer): number;
  /** Has `send` called as soon as the write limits allow. */
  schedule(queue: WriteQueue): void;
  reconnect(): void;
  remove(entry: Entry): void;
  /** The queue finished a write, or got into trouble. */
  progressed(queue: WriteQueue): void;
}

/**
 * This replica's pending changes to one server. One write is in flight at most; changes that arrive meanwhile
 * ride together on the next. The inventory lists the server as all of them will leave it.
 *
 *   submit -> queued -> send -> written ............ a newer version that holds the write -> written
 *                         |---> conflict, unknown .. a newer version that does not ........ -> lost
 *                         |---> unknown, unsent, throttled -> send again, on the same version
 *                         '---> rejected, or unsent too often ............................. -> failed
 */
export class WriteQueue {
  /** Set while its write keeps failing with an unknown outcome. */
  trouble: UsherError | undefined;
  private queue: Pending[] = [];
  private batch: Batch | undefined;
  private outdated = false;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    readonly entry: Entry,
    private readonly office: Office,
  ) {}

  get isIdle(): boolean {
    return !this.batch && this.queue.length === 0 && !this.outdated;
  }

  /** `projected` is the server as the change leaves it. */
  submit<T extends Applied>(change: Change<T>, projected: GameServer): Promise<ChangeResult<T>> {
    this.office.inventory.project(this.entry, projected, this.outdated);
    return new Promise((resolve) => {
      this.queue.push({ change, resolve: resolve as Pending['resolve'] });
      if (this.trouble) change.delayed?.(this.trouble, Infinity);
      if (!this.batch && this.queue.length === 1) this.awaitTurn();
    });
  }

  static project(entry: Entry, change: Change): GameServer | undefined {
    return change.apply(entry.listing.server, PROJECTED)?.server;
  }

  async send(): Promise<void> {
    const batch = (this.batch ??= this.takeOff());
    const attempt = batch.draft(() => this.office.newWrite());
    if (attempt.applied.size === 0 && batch.inDoubtSince === undefined) {
      this.finish(() => LOST);
      return;
    }
    const outcome = await this.office.write(batch.base, attempt.target, {
      timeoutMs: WRITE_TIMEOUTS_MS[batch.failures] ?? LONGEST_WRITE_TIMEOUT_MS,
      isWanted: () => this.batch === batch && [...attempt.applied.keys()].every(isWanted),
    });
    // The watch may have been quicker than the reply.
    if (this.batch === batch) this.handle(batch, attempt, outcome);
  }

  /** The entry has a newer observed version, which decides the batch either way. */
  observed(known?: Attempt): void {
    const server = this.entry.observed;
    const landed = known ?? this.batch?.landedIn(server);
    this.outdated = false;
    if (!landed) {
      this.loseAll();
      return;
    }
    this.finish((pending) => {
      const applied = landed.applied.get(pending);
      return applied ? { kind: 'written', applied, version: server.version } : LOST;
    });
  }

  /** The server no longer exists. */
  close(): void {
    clearTimeout(this.timer);
    for (const { resolve } of this.pending()) resolve(LOST);
    this.batch = undefined;
    this.queue = [];
    this.outdated = false;
  }

  private takeOff(): Batch {
    return new Batch(this.entry.observed, this.queue.splice(0, countSharing(this.queue)));
  }

  private handle(batch: Batch, attempt: Attempt, outcome: WriteOutcome): void {
    switch (outcome.kind) {
      case 'written':
        this.entry.observed = outcome.stored;
        this.observed(attempt);
        return;
      case 'gone':
        this.office.remove(this.entry);
        return;
      case 'conflict':
        this.after(WATCH_PATIENCE_MS, () => {
          this.watchIsLate(batch);
        });
        return;
      case 'throttled':
        this.tell(unavailable('the API server asked Usher to slow down'), performance.now() + outcome.retryInMs);
        this.sendIn(outcome.retryInMs);
        return;
      case 'rejected':
        this.failed(batch, outcome.error, true);
        return;
      case 'unsent':
      case 'unknown':
        if (outcome.kind === 'unknown') batch.inDoubtSince = performance.now();
        if (outcome.cause === undefined) this.sendIn(0);
        else this.failed(batch, unavailable(`the API server did not take the write: ${outcome.cause}`), false);
    }
  }

  private failed(batch: Batch, error: UsherError, isFinal: boolean): void {
    const delayMs = RETRY_DELAYS_MS[batch.failures++] ?? LONGEST_RETRY_DELAY_MS;
    if (isFinal || batch.failures >= FAILURES_BEFORE_TELLING) {
      const { inDoubtSince } = batch;
      if (inDoubtSince === undefined || (isFinal && performance.now() - inDoubtSince > DOUBT_LASTS_MS)) {
        this.finish(() => ({ kind: 'failed', error, shared: batch.changes.length > 1 }));
        return;
      }
      this.trouble = unavailable(error.message);
      this.tell(this.trouble, Infinity);
      this.office.progressed(this);
    }
    this.sendIn(delayMs);
  }

  private watchIsLate(batch: Batch): void {
    this.office.reconnect();
    if (batch.inDoubtSince !== undefined) {
      // The newer version may be this batch's own, so its callers must not move on.
      this.sendIn(WATCH_PATIENCE_MS);
      return;
    }
    this.outdated = true;
    this.loseAll();
  }

  private tell(error: UsherError, until: number): void {
    for (const { change } of this.pending()) change.delayed?.(error, until);
    this.reproject(this.batch?.target ?? this.entry.observed);
  }

  private finish(resultOf: (pending: Pending) => ChangeResult): void {
    clearTimeout(this.timer);
    const { batch } = this;
    this.batch = undefined;
    this.trouble = undefined;
    for (const pending of batch?.changes ?? []) pending.resolve(resultOf(pending));
    this.reproject(this.entry.observed);
    if (this.queue.length > 0) this.awaitTurn();
    if (this.outdated) {
      this.after(OUTDATED_FOR_MS, () => {
        this.outdated = false;
        if (!this.batch) this.finish(() => LOST);
      });
    }
    this.office.progressed(this);
  }

  private reproject(from: GameServer): void {
    let server = from;
    this.queue = this.queue.filter((pending) => {
      const applied = isWanted(pending) ? pending.change.apply(server, PROJECTED) : undefined;
      if (applied) server = applied.server;
      else pending.resolve(LOST);
      return applied !== undefined;
    });
    this.office.inventory.project(this.entry, server, this.outdated);
  }

  /** Someone else changed the server, so what was chosen for it must be chosen again. */
  private loseAll(): void {
    for (const { resolve } of this.pending()) resolve(LOST);
    this.queue = [];
    this.finish(() => LOST);
  }

  /** In order of arrival. */
  private pending(): Pending[] {
    return [...(this.batch?.changes ?? []), ...this.queue];
  }

  private awaitTurn(): void {
    this.sendIn(this.outdated ? 0 : this.office.msUntilTurn(this.entry.observed));
  }

  private sendIn(delayMs: number): void {
    if (delayMs === 0) this.office.schedule(this);
    else {
      this.after(delayMs, () => {
        this.office.schedule(this);
      });
    }
  }

  private after(delayMs: number, action: () => void): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(action, delayMs);
  }
}
