import type { UsherError } from '../base/errors.js';
import type { Allocation, Call } from './allocator.js';
import { Query } from './inventory/query.js';
import { TimedCall } from './timed-call.js';

const WAIT_ENDS_EARLY_MS = 25;
/** A retry's earlier attempt may hold the last server, through a replica whose watch is ahead of this one's. */
const RETRY_WAITS_MS = 1500;

/** An Allocate call: what it matches, and how long it waits for that. */
export class CallState extends TimedCall<Allocation> {
  readonly queries: readonly Query[];

  private waitsUntil: number;
  private dismissal: UsherError | undefined;

  constructor(
    readonly call: Call,
    readonly arrival: number,
  ) {
    super(call.request.namespace, call, 'a server was granted');
    const { waitMs = 0, isRetry, idempotencyKey } = call.options;
    this.queries = Query.allOf(call.request, call.options);
    const retryMs = isRetry && idempotencyKey !== undefined ? Math.min(RETRY_WAITS_MS, this.remainingMs / 2) : 0;
    this.waitsUntil = Math.min(performance.now() + Math.max(waitMs, retryMs), this.expiresAt - WAIT_ENDS_EARLY_MS);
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
}
