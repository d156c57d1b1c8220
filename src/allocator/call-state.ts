import { UsherError } from '../allocation/errors.js';
import { Query } from '../inventory/query.js';
import type { Allocation, Call } from './allocator.js';

const LONGEST_HEAD_START_MS = 100;
const WAIT_ENDS_EARLY_MS = 25;

/** A call ends a little before its deadline. A reply sent any later may find the caller gone, and nobody would know. */
export const expiryOf = (deadline: number, now: number): number =>
  deadline - Math.min(LONGEST_HEAD_START_MS, Math.max(0, deadline - now) / 10);

/** One call's progress. Its caller is answered once; the work on it may outlast that answer. */
export class CallState {
  readonly answer: Promise<Allocation>;
  readonly queries: readonly Query[];
  readonly expiresAt: number;
  /** Until when it waits for a match. */
  waitsUntil: number;
  /** Told to the caller in place of "no capacity", if its wait was cut short. */
  dismissal: UsherError | undefined;
  /** Races that it has lost. */
  retries = 0;
  /** Servers on which the store refused its write. */
  readonly refusedOn = new Set<string>();
  /** Set once a shared write was refused, to find out whether this call was the cause. */
  writesAlone = false;
  /** What the caller is told at the deadline, if that is not simply that it passed. */
  setback: UsherError | undefined;

  private settle: { resolve(allocation: Allocation): void; reject(error: UsherError): void } | undefined;
  private resume: (() => void) | undefined;
  private readonly timer: NodeJS.Timeout;

  constructor(
    readonly call: Call,
    readonly arrival: number,
  ) {
    const now = performance.now();
    this.queries = Query.allOf(call.request, call.options);
    this.expiresAt = expiryOf(call.deadline, now);
    this.waitsUntil = Math.min(now + (call.options.waitMs ?? 0), this.expiresAt - WAIT_ENDS_EARLY_MS);
    this.answer = new Promise((resolve, reject) => (this.settle = { resolve, reject }));
    this.timer = setTimeout(this.expire, this.expiresAt - now);
    if (call.signal.aborted) this.cancel();
    else call.signal.addEventListener('abort', this.cancel);
  }

  get namespace(): string {
    return this.call.request.namespace;
  }

  /** Whether the caller is still waiting. It reads the clock, because timers run late in a busy process. */
  isLive(): boolean {
    if (this.settle && performance.now() >= this.expiresAt) this.expire();
    return this.settle !== undefined;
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
    return new Promise((resolve) => {
      const timer = ms === undefined ? undefined : setTimeout(this.wake, ms);
      this.resume = () => {
        clearTimeout(timer);
        resolve();
      };
      if (!this.settle) this.wake();
    });
  }

  readonly wake = (): void => {
    this.resume?.();
    this.resume = undefined;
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
