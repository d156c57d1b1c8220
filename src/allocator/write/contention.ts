import type { Entry } from '../inventory/listing.js';

const REMEMBERED_FOR_MS = 2000;
const LOSSES_THAT_MAKE_HOT = 3;
const NEW_FOR_MS = 4000;
const MOST_YIELDED_TO = 3;

interface History {
  /** When another writer was last found to have changed the server ahead of the watch. */
  overtakenAt: number;
  /** When the store itself last showed the server. */
  freshAt: number;
  wonAt: number;
  lossesInARow: number;
}

/** What this replica has lately learnt about servers that others write too. */
export class Contention {
  private readonly histories = new WeakMap<Entry, History>();
  private readonly openedAt = new WeakMap<Entry, number>();

  /** Whether writes to it keep losing. */
  isHot(entry: Entry): boolean {
    return (this.recent(entry)?.lossesInARow ?? 0) >= LOSSES_THAT_MAKE_HOT;
  }

  /** Whether a write on its known version would probably conflict. */
  isStale(entry: Entry, freshForMs: number): boolean {
    return performance.now() - (this.recent(entry)?.freshAt ?? Infinity) > freshForMs;
  }

  /**
   * How much longer to leave a contended server to the replicas that lost to this one. They must read it first, so they
   * would lose again for as long as this one had a single call to write.
   */
  yieldMs(entry: Entry, writeMs: number): number {
    const others = Math.min(MOST_YIELDED_TO, (entry.observed.ledger?.writers.length ?? 1) - 1);
    return Math.max(0, (this.recent(entry)?.wonAt ?? -Infinity) + (others * writeMs) / 2 - performance.now());
  }

  isNewlyOpened(entry: Entry): boolean {
    return performance.now() - (this.openedAt.get(entry) ?? -Infinity) < NEW_FOR_MS;
  }

  opened(entry: Entry): void {
    this.openedAt.set(entry, performance.now());
  }

  lost(entry: Entry): void {
    this.overtaken(entry).lossesInARow++;
  }

  won(entry: Entry): void {
    const history = this.recent(entry);
    if (history) Object.assign(history, { lossesInARow: 0, freshAt: performance.now(), wonAt: performance.now() });
  }

  wasRead(entry: Entry, hadChanged: boolean): void {
    const history = hadChanged ? this.overtaken(entry) : this.recent(entry);
    if (history) history.freshAt = performance.now();
  }

  private overtaken(entry: Entry): History {
    const history = this.recent(entry) ?? { overtakenAt: 0, freshAt: -Infinity, wonAt: -Infinity, lossesInARow: 0 };
    history.overtakenAt = performance.now();
    this.histories.set(entry, history);
    return history;
  }

  private recent(entry: Entry): History | undefined {
    const history = this.histories.get(entry);
    return history && performance.now() - history.overtakenAt < REMEMBERED_FOR_MS ? history : undefined;
  }
}
