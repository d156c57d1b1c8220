import { notRun, overloaded, unavailable, type UsherError } from '../protocol/errors.js';
import type { Allocation, Call } from './allocator.js';
import { Query } from './inventory/query.js';
import { isInTime, type CallTimes, type Forecast } from './overload/admission.js';
import type { Flood } from './overload/flood.js';
import type { Patience } from './overload/patience.js';
import type { Phase } from './stopwatch.js';
import { TimedCall } from './timed-call.js';
import type { WatchProgress } from './watch/watch-progress.js';

const WAIT_ENDS_EARLY_MS = 25;
/** A retry's earlier attempt may hold the last server, through a replica whose watch is ahead of this one's. */
const RETRY_WAITS_MS = 1500;

export const NO_TIME_TO_WRITE = overloaded("the API server would not take this call's write before its caller leaves");

export interface CallParts {
  readonly patience: Patience;
  readonly flood: Flood;
  readonly progress: Pick<WatchProgress, 'recentLagMs'>;
}

/** An Allocate call: what it matches, and how long it waits for that and for its write. */
export class CallState extends TimedCall<Allocation> {
  readonly queries: readonly Query[];
  /** A grant has been written for it, so no error may say that nothing ran. */
  hasStored = false;
  /** Its next write is answered only once the watch has shown it. */
  awaitsWatch = false;

  private readonly begun = performance.now();
  private wasLetIn = false;
  private phase: Phase = 'waiting';
  private queuedAt: number | undefined;
  private waitsUntil: number;
  private dismissal: UsherError | undefined;

  constructor(
    readonly call: Call,
    readonly arrival: number,
    private readonly parts: CallParts,
  ) {
    super(call.request.namespace, call, 'a server was granted');
    const { waitMs = 0, isRetry, idempotencyKey } = call.options;
    this.queries = Query.allOf(call.request, call.options);
    const retryMs = isRetry && idempotencyKey !== undefined ? Math.min(RETRY_WAITS_MS, this.remainingMs / 2) : 0;
    this.waitsUntil = Math.min(performance.now() + Math.max(waitMs, retryMs), this.expiresAt - WAIT_ENDS_EARLY_MS);
  }

  get allowsMs(): number {
    return Math.min(this.allowedMs, this.parts.patience.ms);
  }

  /** Refuses the call if it could not be answered in time. */
  expect(forecast: Forecast, cause?: string): void {
    if (!this.isLive()) return;
    const { patience, progress, flood } = this.parts;
    const now = performance.now();
    const times: CallTimes = {
      standing: this.wasLetIn ? 'letIn' : flood.isOn ? 'inFlood' : 'new',
      leftMs: this.expiresAt - now,
      transitMs: this.call.transitMs ?? 0,
      patienceLeftMs: this.begun + patience.ms - now,
      queuedMs: now - (this.queuedAt ?? now),
      lagMs: this.awaitsWatch ? progress.recentLagMs : 0,
    };
    this.wasLetIn = true;
    if (isInTime(forecast, times)) return;
    // Its time went on lost races, which is no overload.
    if (this.setback?.code === 'ABORTED' && forecast.waitMs === 0) this.fail(this.setback);
    else this.refuse(cause ? overloaded(cause, Math.ceil(forecast.waitMs)) : NO_TIME_TO_WRITE);
  }

  override enter(phase: Phase): void {
    super.enter((this.phase = phase));
    this.queuedAt = phase === 'queued' ? performance.now() : undefined;
  }

  override succeed(answer: Allocation): boolean {
    const isThere = super.succeed(answer);
    if (isThere) this.parts.patience.stayed(performance.now() - this.begun);
    return isThere;
  }

  waitsLongerThan(other: CallState): boolean {
    return this.waitsUntil > other.waitsUntil;
  }

  /** How much longer it waits for a match. Throws if its wait was cut short, which must not pass for "no capacity". */
  remainingWaitMs(): number {
    if (this.dismissal) throw this.dismissal;
    return Math.max(0, this.waitsUntil - performance.now());
  }

  stopWaiting(reason: UsherError): void {
    if (this.waitsUntil <= performance.now()) return;
    this.waitsUntil = 0;
    this.dismissal = reason;
    this.wake();
  }

  override cutOff(error: UsherError): void {
    this.fail(this.onlyQueues && !this.hasStored ? notRun(error.message) : error);
  }

  /** Its write waits for its first turn. */
  private get onlyQueues(): boolean {
    return this.phase === 'queued' && !this.setback;
  }

  protected override expired(): void {
    if (this.onlyQueues) this.refuse(NO_TIME_TO_WRITE);
    else super.expired();
  }

  protected override left(): void {
    const costsServer = this.phase === 'writing' || (this.hasStored && this.phase === 'waiting');
    if (costsServer) this.parts.patience.left(performance.now() - this.begun);
    super.left();
  }

  private refuse(refusal: UsherError): void {
    this.parts.flood.refused();
    this.fail(this.hasStored ? unavailable(refusal.message) : refusal);
  }
}
