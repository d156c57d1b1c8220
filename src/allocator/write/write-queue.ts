import type { UsherError } from '../../protocol/errors.js';
import type { Write } from '../../ledger/grants.js';
import type { GameServer } from '../../model/game-server.js';
import type { Store } from '../../store/store.js';
import type { Inventory } from '../inventory/inventory.js';
import type { Entry } from '../inventory/listing.js';
import type { Forecast } from '../overload/admission.js';
import type { Report } from '../report.js';
import type { Replies } from '../watch/server-watch.js';
import { Batch, isRecordedIn, isWanted, type Attempt, type QueuedChange } from './batch.js';
import {
  countSharing,
  MAX_CHANGES_PER_WRITE,
  URGENCIES,
  type Applied,
  type Change,
  type ChangeResult,
  type Urgency,
} from './change.js';
import type { Contention } from './contention.js';
import type { WriteScheduler } from './write-scheduler.js';
import { IDLE, isWriting, step, type WriteEffect, type WriteEvent, type WriteState } from './write-state.js';

/** Stands in for the real write while a change is only queued. */
const PROJECTED: Write = { replica: '', number: 0, stamp: '' };
const LOST: ChangeResult = { kind: 'lost' };

/** After these, the server is offered afresh, and calls that wait on the queue look again. */
const PROGRESS = new Set<WriteEffect['type']>(['delay', 'loseAll']);

/** What an event's effects need, and the protocol does not. */
interface Context {
  readonly attempt?: Attempt;
  readonly afterGap?: boolean;
}

export interface QueueParts {
  readonly inventory: Inventory;
  readonly store: Store;
  readonly scheduler: WriteScheduler;
  readonly contention: Contention;
  readonly report: Report;
  readonly newWrite: () => Write;
  /** Called before each request to the store about the server. */
  readonly repliesAbout: (entry: Entry) => Replies;
  /** How to begin the next write to the server. */
  readonly approach: (entry: Entry) => Extract<WriteEvent, { type: 'submitted' }>;
  /** The queue finished a batch, or got into trouble. */
  readonly progressed: (queue: WriteQueue) => void;
}

/**
 * This replica's queued changes to one server. One write is in flight at most; changes that arrive meanwhile
 * ride together on the next. The inventory offers the server as all of them will leave it.
 */
export class WriteQueue {
  private state: WriteState = IDLE;
  private queued: QueuedChange[] = [];
  private batch: Batch | undefined;
  private timer: NodeJS.Timeout | undefined;
  /** How many changes a write takes along. Those that set one label to different values each need their own. */
  private perWrite = MAX_CHANGES_PER_WRITE;

  constructor(
    readonly entry: Entry,
    private readonly parts: QueueParts,
  ) {}

  /** The server as the change would leave it, if it applies. */
  static project(entry: Entry, change: Change): GameServer | undefined {
    return change.apply(entry.listing.server, PROJECTED)?.server;
  }

  get namespace(): string {
    return this.entry.observed.namespace;
  }

  get isIdle(): boolean {
    return this.state.name === 'idle';
  }

  get urgency(): Urgency {
    // A write that is to be sent again has waited its turn once.
    const least = ['backingOff', 'inDoubt'].includes(this.state.name) && !this.trouble ? 'tidies' : 'opens';
    const isAnyOf = (urgency: Urgency, changes: readonly QueuedChange[] = []) =>
      changes.some(({ change }) => change.urgency === urgency);
    return (
      URGENCIES.find((each) => each === least || isAnyOf(each, this.batch?.changes) || isAnyOf(each, this.queued)) ??
      least
    );
  }

  /** Set while its write keeps failing with an unknown outcome. */
  get trouble(): UsherError | undefined {
    return isWriting(this.state) ? this.state.trouble : undefined;
  }

  /** For a change that is submitted now. If a write waits for its turn already, the change may ride on that. */
  forecast(): Forecast {
    const { waitMs, writeMs, usualMs } = this.parts.scheduler.forecast(this.namespace);
    const writesAhead = Math.floor(this.queued.length / this.perWrite);
    const untilNextMs = this.batch ? waitMs + usualMs / 2 : this.isIdle ? waitMs : 0;
    return { waitMs: untilNextMs + writesAhead * (waitMs + usualMs), writeMs };
  }

  submit<T extends Applied>(change: Change<T>, projected: GameServer): Promise<ChangeResult<T>> {
    this.offer(projected);
    change.requester?.enter?.('queued');
    return new Promise((resolve) => {
      const end = (result: ChangeResult) => {
        change.requester?.enter?.('waiting');
        resolve(result as ChangeResult<T>);
      };
      this.queued.push({ change, resolve: end });
      if (this.trouble) change.requester?.delayed?.(this.trouble, Infinity);
      if (change.urgency !== 'opens') this.parts.scheduler.hurry(this);
      this.beginIfIdle();
    });
  }

  /** The scheduler's answer to `schedule`. */
  permit(): void {
    this.tell({ waitMs: 0, writeMs: this.parts.scheduler.forecast(this.namespace).writeMs });
    if (this.state.name === 'queued') {
      if (!this.queued.every(isWanted)) this.reproject();
      const count = countSharing(this.queued);
      this.perWrite =
        count < this.queued.length ? count : count > this.perWrite ? MAX_CHANGES_PER_WRITE : this.perWrite;
      this.batch = new Batch(this.entry.observed, this.queued.splice(0, count));
    }
    const attempt = this.batch?.draft(this.parts.newWrite);
    if (attempt) this.dispatch({ type: 'permitted', isWanted: attempt.applied.size > 0 }, { attempt });
  }

  review(forecast: Forecast): void {
    this.tell(forecast);
    if (this.state.name === 'queued' && !this.queued.some(isWanted))
      this.dispatch({ type: 'permitted', isWanted: false });
  }

  /** The entry has a newer observed version. `afterGap` says that others may lie between. */
  observed(afterGap: boolean): void {
    this.dispatch({ type: 'newerVersion' }, { afterGap });
  }

  /** The server no longer exists. */
  close(): void {
    this.dispatch({ type: 'deleted' });
  }

  /** Tells the requesters of the next write, unless an earlier attempt at it may have been stored. */
  private tell(forecast: Forecast, cause?: string): void {
    if (isWriting(this.state) && this.state.mayHaveLanded) return;
    for (const { change } of this.batch?.changes ?? this.queued) change.requester?.expect?.(forecast, cause);
  }

  private beginIfIdle(): void {
    if (this.isIdle && this.queued.length > 0) this.dispatch(this.parts.approach(this.entry));
  }

  private dispatch(event: WriteEvent, context: Context = {}): void {
    const before = this.state;
    const { state, effects } = step(before, event);
    this.state = state;
    if (state !== before) {
      clearTimeout(this.timer);
      this.parts.scheduler.cancel(this);
    }
    for (const effect of effects) this.run(effect, before, context);

    const hasProgressed = event.type === 'newerVersion' || effects.some(({ type }) => PROGRESS.has(type));
    if (!hasProgressed && !(this.isIdle && before !== state)) return;
    if (event.type !== 'deleted') this.reproject();
    this.beginIfIdle();
    this.parts.progressed(this);
  }

  private run(effect: WriteEffect, before: WriteState, { attempt, afterGap }: Context): void {
    switch (effect.type) {
      case 'askPermit':
        this.parts.scheduler.schedule(this);
        return;
      case 'setTimer':
        this.timer = setTimeout(this.dispatch.bind(this, { type: 'timeUp' }), effect.ms);
        return;
      case 'send':
        if (this.batch && attempt) void this.send(this.batch, attempt, isWriting(before) ? before.failures : 0);
        return;
      case 'read':
        void this.read();
        return;
      case 'reconnect':
        this.parts.store.reconnect();
        return;
      case 'delay':
        this.tell({ waitMs: effect.ms, writeMs: 0 }, effect.error.message);
        for (const { change } of [...(this.batch?.changes ?? []), ...this.queued]) {
          change.requester?.delayed?.(effect.error, performance.now() + effect.ms);
        }
        return;
      case 'settle':
        this.settle(before, afterGap);
        return;
      case 'fail':
        this.endBatch((_queued, shared) => ({ kind: 'failed', error: effect.error, shared }));
        return;
      case 'abandon':
        this.endBatch(() => ({ kind: 'untraceable' }));
        return;
      case 'loseAll':
        this.endBatch(() => LOST);
        this.loseQueued();
        return;
      case 'loseQueued':
        this.loseQueued();
    }
  }

  private async send(batch: Batch, attempt: Attempt, failures: number): Promise<void> {
    const replies = this.parts.repliesAbout(this.entry);
    for (const { change } of attempt.applied.keys()) change.requester?.enter?.('writing');
    const isStillWanted = () => this.batch === batch && [...attempt.applied.keys()].every(isWanted);
    const outcome = await this.parts.scheduler.write(this, [batch.base, attempt.target], failures, isStillWanted);
    if (outcome.kind === 'written') batch.acknowledge(attempt);
    replies.toWrite(outcome);
    // The watch may have been quicker than the reply, or the reply may have settled the batch just now.
    if (this.batch !== batch || outcome.kind === 'gone') return;
    // A webhook can leave so little of a write that the version stays the same.
    if (outcome.kind === 'written') this.observed(false);
    else this.dispatch({ type: 'answered', outcome });
  }

  private async read(): Promise<void> {
    const { state, entry } = this;
    const { version } = entry.observed;
    const replies = this.parts.repliesAbout(entry);
    const outcome = await this.parts.store.read(entry.observed);
    const isUnchanged = outcome.kind === 'found' && outcome.stored.version === version;
    if (outcome.kind === 'found') this.parts.contention.wasRead(entry, !isUnchanged);
    replies.toRead(outcome);
    if (this.state === state) this.dispatch({ type: 'readEnded', isUnchanged });
  }

  private settle(before: WriteState, afterGap: boolean | undefined): void {
    const { batch, entry } = this;
    const { contention, report } = this.parts;
    const server = entry.observed;
    const landed = batch?.landedIn(server);
    if (landed) {
      const isRecorded = isRecordedIn(server, landed.write);
      if (!isRecorded) report.lostLedger(server);
      contention.won(entry);
      this.endBatch((queued) => {
        const applied = landed.applied.get(queued);
        return applied ? { kind: 'written', applied, version: server.version, isRecorded } : LOST;
      });
    } else if (batch && batch.base.version !== server.version) {
      const mayHaveLanded = isWriting(before) && (before.mayHaveLanded || before.name === 'sending');
      const isUntraceable = mayHaveLanded && afterGap && batch.mayBeHiddenIn(server);
      contention.lost(entry);
      this.endBatch(() => (isUntraceable ? { kind: 'untraceable' } : LOST));
      // Those behind the batch choose again too, and after it.
      this.loseQueued();
    } else this.endBatch(() => LOST);
  }

  private endBatch(resultOf: (queued: QueuedChange, shared: boolean) => ChangeResult): void {
    const changes = this.batch?.changes ?? [];
    this.batch = undefined;
    for (const queued of changes) queued.resolve(resultOf(queued, changes.length > 1));
  }

  private loseQueued(): void {
    for (const { resolve } of this.queued.splice(0)) resolve(LOST);
  }

  /** Applies the queued changes afresh, and drops those that no longer apply. */
  private reproject(): void {
    let server = this.batch?.target ?? this.entry.observed;
    this.queued = this.queued.filter((queued) => {
      const applied = isWanted(queued) ? queued.change.apply(server, PROJECTED) : undefined;
      if (applied) server = applied.server;
      else queued.resolve(LOST);
      return applied !== undefined;
    });
    this.offer(server);
  }

  private offer(server: GameServer): void {
    this.parts.inventory.project(this.entry, server, this.state.name === 'outdated' || this.trouble !== undefined);
  }
}
