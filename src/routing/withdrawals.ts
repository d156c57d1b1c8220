import { RETRY_GRACE_MS } from '../protocol/call-options.js';
import { backoffMs, Sleeper } from '../protocol/timing.js';

/** How long a program that is stopping waits for its withdrawals. */
export const CLOSE_PATIENCE_MS = 5000;
const TICK_MS = 250;
const TIMEOUT_MS = 5000;
/** The call itself may still be on its way, or not yet on the watch of the replica that is asked. */
const REPEATS_AFTER_MS = [2000, 30_000];
const BACKOFF = { firstMs: 1000, longestMs: 8000 };
const MOST_AT_ONCE = 16;
const MOST_UNFINISHED = 10_000;
const ABANDON_AFTER_MS = 24 * 3_600_000;
const OUTCOMES = { GIVEN_BACK: 'given_back', REFUSED: 'refused', NOT_FOUND: 'not_found' } as const;

/** Names one Allocate call to the cluster that it was sent to. */
export interface SentCall {
  namespace: string;
  idempotencyKey: string;
  callId: string;
  multiClusterSetting?: { enabled: boolean };
  /** Those of a call that was made for someone else. */
  headers?: Readonly<Record<string, string>> | undefined;
}

/** The cluster that calls are withdrawn from. */
export interface WithdrawalTarget {
  isReachable(): boolean;
  giveBack(call: SentCall, timeoutMs: number): Promise<keyof typeof OUTCOMES>;
  /** "abandoned": a grant may stand there, and nobody will have it given back. */
  report?(outcome: (typeof OUTCOMES)[keyof typeof OUTCOMES] | 'abandoned'): void;
}

interface Withdrawal {
  readonly call: SentCall;
  readonly since: number;
  /** Infinity while it is being sent. */
  dueAt: number;
  answers: number;
  failures: number;
  outcome: keyof typeof OUTCOMES;
  /** It has had an answer that did not come too early to be trusted. Further tries are only in case. */
  isHeard: boolean;
}

/** Calls sent to one cluster whose answers were never used. Each is withdrawn once that cluster can be reached. */
export class Withdrawals {
  private readonly withdrawals = new Set<Withdrawal>();
  private readonly untilEmpty = new Sleeper();
  private timer: NodeJS.Timeout | undefined;
  private sending = 0;
  private isFinishing = false;

  constructor(private readonly cluster: WithdrawalTarget) {}

  /** Those that the cluster has not heard of. */
  get unfinished(): number {
    return [...this.withdrawals].filter(({ answers }) => answers === 0).length;
  }

  get isEmpty(): boolean {
    return this.withdrawals.size === 0;
  }

  /** Those that may still matter, for another replica to take over. `drop` forgets one. */
  get owed() {
    return [...this.withdrawals]
      .filter(({ isHeard }) => !isHeard)
      .map((each) => ({ call: each.call, ageMs: performance.now() - each.since, drop: this.drop.bind(this, each) }));
  }

  add(call: SentCall, ageMs = 0): void {
    if (this.withdrawals.size >= MOST_UNFINISHED) {
      this.cluster.report?.('abandoned');
      return;
    }
    const since = performance.now() - ageMs;
    const dueAt = this.isFinishing ? since : since + RETRY_GRACE_MS;
    this.withdrawals.add({ call, since, dueAt, answers: 0, failures: 0, outcome: 'NOT_FOUND', isHeard: false });
    this.timer ??= setInterval(this.sendDue, TICK_MS);
  }

  /** Skips the delays. Resolves when none is left, or after `CLOSE_PATIENCE_MS`. */
  async finish(): Promise<void> {
    this.isFinishing = true;
    for (const withdrawal of this.withdrawals) if (withdrawal.dueAt < Infinity) withdrawal.dueAt = 0;
    this.sendDue();
    if (!this.isEmpty) await this.untilEmpty.sleep(CLOSE_PATIENCE_MS);
  }

  close(): void {
    for (const withdrawal of this.withdrawals) this.settle(withdrawal);
  }

  private readonly sendDue = (): void => {
    const now = performance.now();
    const isReachable = this.cluster.isReachable();
    for (const withdrawal of this.withdrawals) {
      const isSpare = this.isFinishing && withdrawal.isHeard && !isReachable;
      if (isSpare || now - withdrawal.since > ABANDON_AFTER_MS) this.settle(withdrawal);
      else if (!isReachable || this.sending >= MOST_AT_ONCE) return;
      else if (now >= withdrawal.dueAt) void this.send(withdrawal).then(this.sendDue);
    }
  };

  private async send(withdrawal: Withdrawal): Promise<void> {
    const ageMs = performance.now() - withdrawal.since;
    withdrawal.dueAt = Infinity;
    this.sending++;
    const outcome = await this.cluster.giveBack(withdrawal.call, TIMEOUT_MS).catch(() => undefined);
    this.sending--;
    if (outcome && withdrawal.outcome === 'NOT_FOUND' && outcome !== 'NOT_FOUND') {
      withdrawal.outcome = outcome;
      this.cluster.report?.(OUTCOMES[outcome]);
    }
    let againInMs = outcome ? REPEATS_AFTER_MS[withdrawal.answers++] : backoffMs(withdrawal.failures++, BACKOFF);
    // An early answer may come from a replica that has yet to see the grant.
    withdrawal.isHeard ||= outcome === 'GIVEN_BACK' || (outcome !== undefined && ageMs >= RETRY_GRACE_MS);
    if (this.isFinishing) againInMs = withdrawal.isHeard ? undefined : TICK_MS;
    if (againInMs === undefined) this.settle(withdrawal);
    else withdrawal.dueAt = performance.now() + againInMs;
  }

  private settle(withdrawal: Withdrawal): void {
    if (this.withdrawals.has(withdrawal) && withdrawal.outcome === 'NOT_FOUND')
      this.cluster.report?.(withdrawal.answers > 0 ? 'not_found' : 'abandoned');
    this.drop(withdrawal);
  }

  private drop(withdrawal: Withdrawal): void {
    this.withdrawals.delete(withdrawal);
    if (!this.isEmpty) return;
    clearInterval(this.timer);
    this.timer = undefined;
    this.untilEmpty.wake();
  }
}
