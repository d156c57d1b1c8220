import sortedBtree from 'sorted-btree';
import type { Listing } from '../../inventory/listing.js';
import type { Query } from '../../inventory/query.js';
import type { WriteQueue } from '../write/write-queue.js';
import type { WriteScheduler } from '../write/write-scheduler.js';
import type { CallState } from '../call-state.js';

const BTree = sortedBtree.default;

interface Waiter {
  readonly state: CallState;
  /** False if there is still no match. */
  readonly tryClaim: () => boolean;
}

/** Calls that want the same servers: if the first has no match, none has. */
interface Line {
  readonly key: string;
  readonly namespace: string;
  readonly queries: readonly Query[];
  /** By arrival. */
  readonly waiters: InstanceType<typeof BTree<number, Waiter>>;
  /** A queue whose outcome may yet give these calls a match. */
  blocker: WriteQueue | undefined;
}

/** Calls without a match that asked to wait for one, or that must await a write's outcome. First come, first served. */
export class WaitingRoom {
  private readonly lines = new Map<string, Line>();
  private readonly hopeful = new Set<Line>();
  private isServingSoon = false;

  constructor(private readonly writes: WriteScheduler) {}

  /** Resolves once `tryClaim` has succeeded, or there is another reason to look at the call again. */
  async wait(state: CallState, blocker: WriteQueue | undefined, tryClaim: () => boolean): Promise<void> {
    const { namespace, queries, arrival, waitsUntil } = state;
    const key = [namespace, ...queries.map((query) => query.key)].join('\n');
    let line = this.lines.get(key);
    if (!line) this.lines.set(key, (line = { key, namespace, queries, waiters: new BTree(), blocker }));
    line.blocker = blocker;
    line.waiters.set(arrival, { state, tryClaim });

    const remainingMs = waitsUntil - performance.now();
    await state.pause(remainingMs > 0 ? Math.ceil(remainingMs) : undefined);
    line.waiters.delete(arrival);
    if (line.waiters.size === 0 && this.lines.get(key) === line) this.lines.delete(key);
  }

  /** Without a listing, any server may have become a match. */
  offer(listing: Listing | undefined): void {
    for (const line of this.lines.values()) {
      if (this.hopeful.has(line) || (listing && listing.server.namespace !== line.namespace)) continue;
      if (!listing || line.queries.some((query) => query.matches(listing))) this.serveSoon(line);
    }
  }

  queueProgressed(queue: WriteQueue): void {
    for (const line of this.lines.values()) if (line.blocker === queue) this.serveSoon(line);
  }

  /** Gives waiting calls the matches that have appeared. A new call runs this first, so that it cannot jump the queue. */
  serve(): void {
    for (let next; (next = this.earliest());) {
      const { line, waiter } = next;
      if (waiter && (!waiter.state.isLive() || waiter.tryClaim())) {
        line.waiters.delete(waiter.state.arrival);
        waiter.state.wake();
      } else {
        this.hopeful.delete(line);
        if (waiter) this.releaseOverdue(line);
      }
    }
  }

  private earliest(): { line: Line; waiter: Waiter | undefined } | undefined {
    let earliest;
    let lowest = Infinity;
    for (const line of this.hopeful) {
      const arrival = line.waiters.minKey() ?? -1;
      if (arrival < lowest) [earliest, lowest] = [line, arrival];
    }
    return earliest && { line: earliest, waiter: earliest.waiters.get(lowest) };
  }

  private releaseOverdue(line: Line): void {
    const wasBlocked = line.blocker !== undefined;
    line.blocker = this.writes.withholding(line.namespace, line.queries);
    if (!wasBlocked || (line.blocker && !line.blocker.trouble)) return;
    const now = performance.now();
    for (const { state } of line.waiters.values()) if (state.waitsUntil <= now) state.wake();
  }

  /** Not at once, so that calls which have just lost a race, and came earlier, choose first. */
  private serveSoon(line: Line): void {
    this.hopeful.add(line);
    if (this.isServingSoon) return;
    this.isServingSoon = true;
    setImmediate(() => {
      this.isServingSoon = false;
      this.serve();
    });
  }
}
