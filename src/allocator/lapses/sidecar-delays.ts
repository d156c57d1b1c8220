import { hasCountersOrLists } from '../../model/game-server.js';
import type { Clock } from '../../protocol/timing.js';
import type { WriteOutcome } from '../../store/store.js';
import type { Entry } from '../inventory/listing.js';
import { Breaks, LONGEST_RECOVERY_MS, SHORTEST_RECOVERY_MS } from '../watch/breaks.js';
import type { ServerWatch } from '../watch/server-watch.js';
import type { NodeContact } from './node-contact.js';

export const DEFAULT_SIDECAR_DELAY_MS = 1000;
/** On a server that never falls quiet, the wait ends after this many times the usual delay. */
const MOST_DELAYS = 4;
/** One lost reply among stored writes is no break. */
const SHORTEST_WRITE_BREAK_MS = 1000;

interface NamespaceWrites {
  readonly breaks: Breaks;
  storedAt: number;
  /** Both are undefined unless writes have failed since then. */
  failingSince: number | undefined;
  failedAt: number | undefined;
}

export interface SidecarSetup {
  /** How long after a game's call its sidecar may write. */
  readonly delayMs: number;
  /** False where games are served by this very process, and so cannot have been cut off before it started. */
  readonly mayPredateReplica: boolean;
}

/**
 * How late a game's word may be. A sidecar writes a while after it has acknowledged a change, and backs off for long
 * after an outage. Until then, silence from the game says nothing.
 */
export class SidecarDelays {
  private readonly changedAt = new WeakMap<Entry, number>();
  private readonly writes = new Map<string, NamespaceWrites>();

  constructor(
    private readonly clock: Clock,
    readonly nodes: NodeContact,
    private readonly setup: SidecarSetup,
  ) {}

  get usualMs(): number {
    return this.setup.delayMs;
  }

  changed(entry: Entry): void {
    if (entry.observed.ledger?.keyed.length) this.changedAt.set(entry, this.clock.now());
  }

  wrote(namespace: string, outcome: WriteOutcome, tookMs: number): void {
    const hasFailed =
      outcome.kind === 'throttled' ||
      ('cause' in outcome && outcome.cause !== undefined) ||
      (outcome.kind === 'rejected' && outcome.error.code === 'UNAVAILABLE');
    if (!hasFailed && outcome.kind !== 'written') return;
    let writes = this.writes.get(namespace);
    if (!writes) {
      writes = { breaks: new Breaks(this.clock), storedAt: -Infinity, failingSince: undefined, failedAt: undefined };
      this.writes.set(namespace, writes);
    }
    const now = this.clock.now();
    if (hasFailed) {
      writes.failingSince ??= Math.max(now - tookMs, writes.storedAt);
      writes.failedAt = now;
      if (now - writes.failingSince >= SHORTEST_WRITE_BREAK_MS) writes.breaks.began(writes.failingSince);
    } else {
      writes.breaks.ended(writes.failedAt);
      writes.storedAt = now;
      writes.failingSince = writes.failedAt = undefined;
    }
  }

  /** Only a write that is stored can show that this has ended. */
  areWritesBroken(namespace: string): boolean {
    return this.writes.get(namespace)?.breaks.isBroken === true;
  }

  /** When what the game had said by `time` will have been written. Any other write can cost its sidecar a race. */
  writtenAt(entry: Entry, time: number): number {
    const { delayMs } = this.setup;
    const quietSince = Math.max(time, this.changedAt.get(entry) ?? time);
    return Math.min(quietSince + delayMs, time + MOST_DELAYS * delayMs);
  }

  /** The same, for a judgement that rests on counters and lists alone. */
  countsWrittenAt(entry: Entry, time: number): number {
    return hasCountersOrLists(entry.observed) ? this.writtenAt(entry, time) : time;
  }

  /** When the server's sidecar will be back from every break. A new replica cannot know of those before its start. */
  recoveredAt(watch: ServerWatch, entry: Entry, wasInFirstList: boolean): number {
    if (this.nodes.isOverdue(entry.observed.nodeName)) return Infinity;
    const unknownMs = !this.setup.mayPredateReplica ? 0 : wasInFirstList ? LONGEST_RECOVERY_MS : SHORTEST_RECOVERY_MS;
    return Math.max(watch.syncedAt + unknownMs, ...this.breaksAround(watch, entry).map((each) => each.recoveredAt));
  }

  /** Since when this replica has known of nothing that would keep the server's game from being heard. */
  heardSince(watch: ServerWatch, entry: Entry): number {
    if (this.nodes.isOverdue(entry.observed.nodeName)) return Infinity;
    return Math.max(watch.syncedAt, ...this.breaksAround(watch, entry).map((each) => each.unbrokenSince));
  }

  private breaksAround(watch: ServerWatch, { observed: { namespace, nodeName } }: Entry): Breaks[] {
    const all = [watch.breaks, this.writes.get(namespace)?.breaks, this.nodes.breaksOf(nodeName)];
    return all.filter((each) => each !== undefined);
  }
}
