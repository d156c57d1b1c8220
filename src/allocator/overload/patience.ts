/** Timeouts come one after another. Callers that leave together do so for another reason, such as a restart. */
const TOGETHER_MS = 50;
/** Nobody gives an allocation less time than this. A caller that leaves sooner has changed its mind. */
const SHORTEST_TIMEOUT_MS = 200;
const MOST_CALLERS = 1000;
const LEAVERS_THAT_TELL = 3;
const MOST_LEAVERS_COUNTED = 8;
/** So many callers who stay longer outweigh one that left. */
const STAYERS_PER_LEAVER = 4;
/** Too few to tell are forgotten after this. */
const FEW_FORGOTTEN_MS = 3000;
/** The limit relaxes, since no caller can prove it wrong while none is allowed to wait longer. */
const DOUBLES_IN_MS = 60_000;

/** How long callers really wait. Most REST and Kubernetes clients send no deadline, and just leave. */
export class Patience {
  private leavers = 0;
  private stayedMs = 0;
  private leftAt = -Infinity;

  /** Infinity unless callers have been leaving. */
  get ms(): number {
    if (this.leavers < LEAVERS_THAT_TELL) return Infinity;
    return this.stayedMs * 2 ** ((performance.now() - this.leftAt) / DOUBLES_IN_MS);
  }

  /** A caller left after this long, when its write had been sent. */
  left(afterMs: number): void {
    if (afterMs < SHORTEST_TIMEOUT_MS) return;
    const sinceMs = performance.now() - this.leftAt;
    if (sinceMs < TOGETHER_MS) {
      this.stayedMs = Math.max(this.stayedMs, afterMs);
      return;
    }
    const isFresh = sinceMs > (this.leavers < LEAVERS_THAT_TELL ? FEW_FORGOTTEN_MS : 2 * DOUBLES_IN_MS);
    this.leavers = isFresh ? 1 : Math.min(MOST_LEAVERS_COUNTED, this.leavers + 1);
    this.stayedMs = sinceMs < FEW_FORGOTTEN_MS ? Math.max(this.stayedMs, afterMs) : afterMs;
    this.leftAt = performance.now();
  }

  /** A caller was still there for its answer after this long. */
  stayed(forMs: number): void {
    if (forMs > this.stayedMs) this.leavers = Math.max(0, this.leavers - 1 / STAYERS_PER_LEAVER);
  }
}

/** Each kind of caller has its own, so that one's timeouts send no other away. */
export class PatienceByCaller {
  private readonly all = new Map<string, Patience>();

  of(api: string, client: string, namespace: string): Patience {
    const id = `${api} ${namespace} ${client}`;
    const known = this.all.get(id);
    if (known) return known;
    if (this.all.size >= MOST_CALLERS) this.all.clear();
    const patience = new Patience();
    this.all.set(id, patience);
    return patience;
  }
}
