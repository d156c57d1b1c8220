import { UsherError } from '../protocol/errors.js';
import { Sleeper } from '../protocol/timing.js';
import type { CallContext } from './allocator.js';
import type { Phase } from './stopwatch.js';

const LONGEST_HEAD_START_MS = 100;

/** A call ends a little before its deadline. A reply sent any later may find the caller gone, and nobody would know. */
export const expiryOf = (deadline: number, now: number): number =>
  deadline - Math.min(LONGEST_HEAD_START_MS, Math.max(0, deadline - now) / 10);

/** One call's time, and its answer. Its caller is answered once; the work on it may outlast that answer. */
export class TimedCall<Answer> {
  readonly answer: Promise<Answer>;
  readonly expiresAt: number;
  protected readonly allowedMs: number;

  /** What the caller is told at the deadline, if that is not simply that it passed. */
  protected setback: UsherError | undefined;
  private settle: { resolve(answer: Answer): void; reject(error: UsherError): void } | undefined;
  private sleeper: Sleeper | undefined;
  private readonly timer: NodeJS.Timeout;
  private readonly cancel = this.left.bind(this);

  constructor(
    readonly namespace: string,
    private readonly context: CallContext,
    /** Ends the sentence "the deadline passed before". */
    private readonly goal: string,
  ) {
    const now = performance.now();
    this.expiresAt = expiryOf(context.deadline, now);
    this.allowedMs = this.expiresAt - now;
    this.answer = new Promise((resolve, reject) => (this.settle = { resolve, reject }));
    this.timer = setTimeout(this.expired.bind(this), Math.max(0, this.allowedMs));
    if (context.signal.aborted) this.fail(this.cancellation);
    else context.signal.addEventListener('abort', this.cancel);
  }

  get remainingMs(): number {
    return this.expiresAt - performance.now();
  }

  get isShortOfTime(): boolean {
    return this.remainingMs < this.allowedMs / 3;
  }

  /** Whether the caller is still waiting. It reads the clock, because timers run late in a busy process. */
  isLive(): boolean {
    if (this.settle && performance.now() >= this.expiresAt) this.expired();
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

  enter(phase: Phase): void {
    if (this.settle) this.context.stopwatch?.enter(phase);
  }

  /** False if it is too late. */
  succeed(answer: Answer): boolean {
    if (!this.isLive()) return false;
    this.settle?.resolve(answer);
    this.close();
    return true;
  }

  fail(error: UsherError): void {
    this.settle?.reject(error);
    this.close();
  }

  /** The store can no longer be reached. */
  cutOff(error: UsherError): void {
    this.fail(error);
  }

  /** Resolves on `wake`, when the call ends, or after `ms`. */
  pause(ms?: number): Promise<void> {
    return this.settle ? (this.sleeper ??= new Sleeper()).sleep(ms) : Promise.resolve();
  }

  readonly wake = (): void => {
    this.sleeper?.wake();
  };

  /** The caller has left before its answer. */
  protected left(): void {
    this.fail(this.cancellation);
  }

  /** Its time is up before its answer. */
  protected expired(): void {
    this.fail(this.setback ?? new UsherError('DEADLINE_EXCEEDED', `the deadline passed before ${this.goal}`));
  }

  private get cancellation(): UsherError {
    return new UsherError('CANCELLED', `the caller left before ${this.goal}`);
  }

  private close(): void {
    this.settle = undefined;
    clearTimeout(this.timer);
    this.context.signal.removeEventListener('abort', this.cancel);
    this.wake();
  }
}
