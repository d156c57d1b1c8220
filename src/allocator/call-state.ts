import { Sleeper } from '#client/timing';
import { UsherError } from '../allocation/errors.js';
import { Query } from '../inventory/query.js';
import type { Allocation, Call } from './allocator.js';

const LONGEST_HEAD_START_MS = 100;
const WAIT_ENDS_EARLY_MS = 25;
/** A retry's earlier attempt may hold the last server, through a replica whose watch is ahead of this one's. */
const RETRY_WAITS_MS = 1500;

/** A call ends a little before its deadline. A reply sent any later may find the caller gone, and nobody would know. */
export const expiryOf = (deadline: number, now: number): number =>
  deadline - Math.min(LONGEST_HEAD_START_MS, Math.max(0, deadline - now) / 10);

/** One call's time, and its answer. Its caller is answered once; the work on it may outlast that answer. */
export class CallState {
  readonly answer: Promise<Allocation>;
  readonly queries: readonly Query[];
  readonly expiresAt: number;

  private waitsUntil: number;
  private dismissal: UsherError | undefined;
  /** What the caller is told at the deadline, if that is not simply that it passed. */
  private setback: UsherError | undefined;
  private settle: { resolve(allocation: Allocation): void; reject(error: UsherError): void } | undefined;
  private sleeper: Sleeper | undefined;
  private readonly timer: NodeJS.Timeout;

  constructor(
    readonly call: Call,
    readonly arrival: number,
  ) {
    const now = performance.now();
    const { waitMs = 0, isRetry, idempotencyKey } = call.options;
    this.queries = Query.allOf(call.request, call.options);
    this.expiresAt = expiryOf(call.deadline, now);
    const retryMs = isRetry && idempotencyKey !== undefined ? Math.min(RETRY_WAITS_MS, this.remainingMs / 2) : 0;
    this.waitsUntil = Math.min(now + Math.max(waitMs, retryMs), this.expiresAt - WAIT_ENDS_EARLY_MS);
    this.answer = new Promise((resolve, reject) => (this.settle = { resolve, reject }));
    this.timer = setTimeout(this.expire, this.expiresAt - now);
    if (call.signal.aborted) this.cancel();
    else call.signal.addEventListener('abort', this.cancel);
  }

  get namespace(): string {
    return this.call.request.namespace;
  }

  get remainingMs(): number {
    return this.expiresAt - performance.now();
  }

  waitsLongerThan(other: CallState): boolean {
    return this.waitsUntil > other.waitsUntil;
  }

  /** How much longer it waits for a match. Throws if its wait was cut short, which must not pass for "no capacity". */
  remainingWaitMs(): number {
    if (this.dismissal) throw this.dismissal;
    return Math.max(0, this.waitsUntil - performance.now());
  }

  /** Whether the caller is still waiting. It reads the clock, because timers run late in a busy process. */
  isLive(): boolean {
    if (this.settle && performance.now() >= this.expiresAt) this.expire();
    return this.settle !== undefined;
  }

  /** Sets what the caller is told if the deadline passes now. Undefined once nothing holds the call up. */
  heldUpBy(setback: UsherError | undefined): void {
    this.setback = setback;
  }

  /** Its write will not land before `until`. */
  delayed(error: UsherError, until: number): void {
    if (until >= this.expiresAt) this.fail(error);
    else this.setback = error;
  }

  /** False if it is too late. */
  succeed(allocation: Allocation): boolean {
    if (!this.isLive()) return false;
    this.settle?.resolve(allocation);
    this.close();
    return true;
  }

  fail(error: UsherError): void {
    this.settle?.reject(error);
    this.close();
  }

  stopWaiting(reason: UsherError): void {
    if (this.waitsUntil <= performance.now()) return;
    this.waitsUntil = 0;
    this.dismissal = reason;
    this.wake();
  }

  /** Resolves on `wake`, when the call ends, or after `ms`. */
  pause(ms?: number): Promise<void> {
    return this.settle ? (this.sleeper ??= new Sleeper()).sleep(ms) : Promise.resolve();
  }

  readonly wake = (): void => {
    this.sleeper?.wake();
  };

  private readonly expire = (): void => {
    this.fail(this.setback ?? new UsherError('DEADLINE_EXCEEDED', 'the deadline passed before a server was granted'));
  };

  private readonly cancel = (): void => {
    this.fail(new UsherError('CANCELLED', 'the caller left before a server was granted'));
  };

  private close(): void {
    this.settle = undefined;
    clearTimeout(this.timer);
    this.call.signal.removeEventListener('abort', this.cancel);
    this.wake();
  }
}
