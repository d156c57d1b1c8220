import { TokenBucket } from '../../base/token-bucket.js';
import { ByteBudget } from '../../net/transport/exchange.js';

const BYTES_HELD = 4 * 1024 * 1024;
/** No more than a request's headers may take anyway. */
const SMALL_REQUEST_BYTES = 16 * 1024;
const REMEMBERED_FOR_MS = 30_000;

export interface Rate {
  readonly perSecond: number;
  readonly burst: number;
}

interface Quota {
  usedAt: number;
  readonly bytes: ByteBudget;
  readonly checks: TokenBucket;
}

/** One request's part of a budget that strangers share. A small request fits whatever the others hold. */
class StrangerBudget extends ByteBudget {
  constructor(private readonly shared: ByteBudget) {
    super(SMALL_REQUEST_BYTES);
  }

  override hold(bytes: number): boolean {
    const isSmall = super.hold(bytes);
    return this.shared.hold(bytes) || isSmall;
  }

  override release(bytes: number): void {
    super.release(bytes);
    this.shared.release(bytes);
  }
}

/** Bounds what a call costs before it is admitted, so that no caller can use up what the node's other games need. */
export class Quotas {
  private readonly byKey = new Map<string, Quota>();

  constructor(private readonly rate: Rate) {}

  /** For one request: the budget of its Pod if that is known already, and else that of its address. */
  budgetOf(address: string, podUid: string | undefined): ByteBudget {
    return podUid === undefined ? new StrangerBudget(this.of(address).bytes) : this.of(podUid).bytes;
  }

  /** Whether the agent may look into who is calling. Each Pod that callers at an address claim to be counts apart. */
  mayCheck(address: string, claimedUid = ''): boolean {
    return this.of(`${address}/${claimedUid}`).checks.take();
  }

  sweep(): void {
    const now = performance.now();
    for (const [key, { usedAt }] of this.byKey) if (now - usedAt > REMEMBERED_FOR_MS) this.byKey.delete(key);
  }

  private of(key: string): Quota {
    const quota = this.byKey.get(key) ?? {
      usedAt: 0,
      bytes: new ByteBudget(BYTES_HELD),
      checks: new TokenBucket(this.rate.perSecond, this.rate.burst),
    };
    quota.usedAt = performance.now();
    this.byKey.set(key, quota);
    return quota;
  }
}
