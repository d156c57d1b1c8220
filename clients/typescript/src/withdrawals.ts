import type { UsherClient } from '#client';
import { RETRY_GRACE_MS } from '../allocator/local-allocator.js';
import type { PeerReport } from './report.js';

const TICK_MS = 250;
const TIMEOUT_MS = 5000;
/** The call itself may still be on its way, or not yet on the watch of the replica that is asked. */
const REPEATS_AFTER_MS = [2000, 30_000];
const MOST_AT_ONCE = 16;
const MOST_PENDING = 10_000;
const ABANDON_AFTER_MS = 24 * 3_600_000;
const OUTCOMES = { GIVEN_BACK: 'given_back', REFUSED: 'refused', NOT_FOUND: 'not_found' } as const;

export type ForwardedCall = Parameters<UsherClient['giveBack']>[0];

interface Debt {
  readonly call: ForwardedCall;
  readonly since: number;
  dueAt: number;
  answers: number;
  outcome: keyof typeof OUTCOMES;
}

/** Calls forwarded to one peer whose answers were never used. Each is withdrawn once the peer can be reached. */
export class Withdrawals {
  private readonly debts = new Set<Debt>();
  private timer: NodeJS.Timeout | undefined;
  private sending = 0;

  constructor(
    private readonly reachableClient: () => UsherClient | undefined,
    private readonly report: (outcome: Parameters<PeerReport['withdrew']>[1]) => void,
  ) {}

  /** Those that the peer has not heard of. */
  get pending(): number {
    return [...this.debts].filter(({ answers }) => answers === 0).length;
  }

  get isEmpty(): boolean {
    return this.debts.size === 0;
  }

  add(call: ForwardedCall): void {
    if (this.debts.size >= MOST_PENDING) {
      this.report('abandoned');
      return;
    }
    const since = performance.now();
    this.debts.add({ call, since, dueAt: since + RETRY_GRACE_MS, answers: 0, outcome: 'NOT_FOUND' });
    this.timer ??= setInterval(this.sendDue, TICK_MS);
  }

  /** One last try for each, without delay. */
  async finish(): Promise<void> {
    const client = this.reachableClient();
    if (client) await Promise.all([...this.debts].map((debt) => this.send(client, debt)));
  }

  close(): void {
    for (const debt of this.debts) this.settle(debt);
  }

  private readonly sendDue = (): void => {
    const now = performance.now();
    const client = this.reachableClient();
    for (const debt of this.debts) {
      if (now - debt.since > ABANDON_AFTER_MS) this.settle(debt);
      else if (!client || this.sending >= MOST_AT_ONCE) return;
      else if (now >= debt.dueAt) void this.send(client, debt).then(this.sendDue);
    }
  };

  private async send(client: UsherClient, debt: Debt): Promise<void> {
    debt.dueAt = Infinity;
    this.sending++;
    const outcome = await client.giveBack(debt.call, { timeoutMs: TIMEOUT_MS }).catch(() => undefined);
    this.sending--;
    if (outcome && debt.outcome === 'NOT_FOUND' && outcome !== 'NOT_FOUND') {
      debt.outcome = outcome;
      this.report(OUTCOMES[outcome]);
    }
    const againInMs = outcome ? REPEATS_AFTER_MS[debt.answers++] : TIMEOUT_MS / 5;
    if (againInMs === undefined) this.settle(debt);
    else debt.dueAt = performance.now() + againInMs;
  }

  private settle(debt: Debt): void {
    if (!this.debts.delete(debt)) return;
    if (debt.outcome === 'NOT_FOUND') this.report(debt.answers > 0 ? 'not_found' : 'abandoned');
    if (!this.isEmpty) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }
}
