import { Schedule } from '../../base/schedule.js';
import type { GrantId } from '../../ledger/grants.js';
import { isMarkedFirst } from '../../ledger/holders.js';
import { isInUse } from '../../ledger/ledger.js';
import { deadlineOf, isPending, LAPSE_GRACE_MS } from '../../ledger/pending.js';
import { confirm, lapse } from '../../ledger/release.js';
import type { GameServer } from '../../model/game-server.js';
import { backoffMs, type Clock } from '../../protocol/timing.js';
import type { Store } from '../../store/store.js';
import type { Endings } from '../endings/endings.js';
import { lapseEvent } from '../grants/events.js';
import type { Inventory } from '../inventory/inventory.js';
import type { Entry } from '../inventory/listing.js';
import type { WatchedGrant } from '../keys/key-index.js';
import type { Report } from '../report.js';
import { Breaks } from '../watch/breaks.js';
import type { ServerWatch } from '../watch/server-watch.js';
import type { Writes } from '../write/writes.js';
import type { SidecarDelays } from './sidecar-delays.js';

// The replica that made a grant acts first. The others follow within these spans, in case it has died.
const OTHERS_LAPSE_AFTER_MS = [2000, 5000] as const;
const OTHERS_CONFIRM_AFTER_MS = [1000, 2000] as const;
const MARGIN_MS = 100;
/** How often an overdue grant is looked at while its game cannot be heard. */
const RECHECK_MS = 1000;
const MOST_AT_ONCE = 32;
const BACKOFF = { firstMs: 50, longestMs: 30_000 };
const RACE_BACKOFF = { firstMs: 50, longestMs: 500 };
const MOST_TRIES = 200;

interface PendingGrantsParts {
  readonly clock: Clock;
  readonly inventory: Inventory;
  readonly writes: Writes;
  readonly store: Store;
  readonly report: Report;
  readonly replica: string;
  readonly sidecars: SidecarDelays;
  readonly endings: Endings;
  readonly random: () => number;
}

/** One grant whose confirmation or lapse is yet to be stored. */
interface Task {
  readonly watched: WatchedGrant;
  readonly watch: ServerWatch;
  /** 0 on the replica that made the grant, and else up to 1. */
  readonly turn: number;
  readonly deadline: number;
  readonly wasInFirstList: boolean;
  /** It was overdue there already, as it would be in a backup from before its confirmation. */
  readonly mayBeRestored: boolean;
  /** In this replica's requests about its server. The game's own may have failed for as long. */
  readonly breaks: Breaks;
  tries: number;
  isRunning: boolean;
  /** Once true, it stays so, because the other grant may end first. */
  isTwinConfirmed: boolean;
  /** When its Node was found to have renewed its Lease after the deadline. */
  nodeHeardAt?: number | undefined;
  /** A version that was current after the deadline. Once the watch is there, no timely confirmation can be unseen. */
  lateVersion?: string | undefined;
}

const delayOf = ({ turn }: Task, [soonest, latest]: readonly [number, number]) =>
  turn === 0 ? 0 : soonest + turn * (latest - soonest);

/** After a false mark, a key has two grants. A Confirm finds one of them, and the caller may have been told the other. */
function hasConfirmedTwin({ watch, watched }: Task): boolean {
  const grants = watch.keys.grantsOf(watched.key);
  return (
    grants.some((each) => each !== watched && isInUse(each.record) && !isPending(each.record)) &&
    grants.some(({ record }) => isMarkedFirst(record))
  );
}

function isConfirmed(task: Task): boolean {
  const { record, seenIn } = task.watched;
  // A restore may have lost the grant's confirmation, and its match may be in full swing.
  return !isPending(record) || seenIn === 'backup' || (task.isTwinConfirmed ||= hasConfirmedTwin(task));
}

const idOfGrant = ({ watched: { origin, record } }: Task): GrantId => ({ origin, serial: record.serial });

/** Stores the confirmations that games give, and lets the other pending grants lapse. Every replica runs this. */
export class PendingGrants {
  private readonly tasks = new Map<WatchedGrant, Task>();
  private readonly schedule: Schedule<Task>;
  private isClosed = false;

  constructor(private readonly parts: PendingGrantsParts) {
    this.schedule = new Schedule(parts.clock, this.run.bind(this), MOST_AT_ONCE);
  }

  get count(): number {
    return this.tasks.size;
  }

  arrived(watch: ServerWatch, watched: WatchedGrant): void {
    const { record, seenIn } = watched;
    if (!record.pending || this.isClosed) return;
    const { replica, random, report, store, sidecars } = this.parts;
    const isOwn = record.holders[0]?.includes(replica.slice(-6)) === true;
    if (isOwn && seenIn !== 'backup') report.madePending();
    // A stored time is trusted only for a grant that this replica did not see being made.
    const { withinMs } = record.pending;
    const leftMs = seenIn === 'watch' ? withinMs : Math.min(withinMs, deadlineOf(record) - store.now());
    const task = {
      watched,
      watch,
      turn: isOwn ? 0 : 1 - random(),
      deadline: this.parts.clock.now() + leftMs,
      wasInFirstList: !watch.hasSynced,
      mayBeRestored: !watch.hasSynced && leftMs <= 0,
      breaks: new Breaks(this.parts.clock),
      tries: 0,
      isRunning: false,
      isTwinConfirmed: false,
    };
    this.tasks.set(watched, task);
    sidecars.nodes.watchLeases();
    this.schedule.set(task, task.deadline + LAPSE_GRACE_MS + MARGIN_MS);
    this.confirmed(watch, watched);
  }

  /** Any of the key's grants may count as confirmed now. */
  confirmed({ keys }: ServerWatch, { key }: WatchedGrant): void {
    for (const watched of keys.grantsOf(key)) {
      const task = this.tasks.get(watched);
      if (!watched.record.pending) this.left(watched);
      else if (task && isConfirmed(task) && !task.isRunning)
        this.schedule.set(task, this.parts.clock.now() + delayOf(task, OTHERS_CONFIRM_AFTER_MS));
    }
  }

  left(watched: WatchedGrant): void {
    const task = this.tasks.get(watched);
    if (!task) return;
    this.tasks.delete(watched);
    this.schedule.delete(task);
  }

  close(): void {
    this.isClosed = true;
    this.tasks.clear();
    this.schedule.clear();
  }

  private async run(task: Task): Promise<void> {
    const { watched } = task;
    const entry = this.parts.inventory.get(watched.serverId);
    // The server is gone, and the watch has yet to say so.
    if (!entry) return;
    const dueAt = isConfirmed(task) || this.needsTrial(task, entry) ? 0 : this.dueAt(task, entry);
    if (dueAt > this.parts.clock.now()) {
      this.schedule.set(task, dueAt === Infinity ? this.parts.clock.now() + RECHECK_MS : dueAt);
      return;
    }

    task.isRunning = true;
    const isStored = await this.write(task, entry);
    task.isRunning = false;
    if (!this.tasks.has(watched)) return;
    // A webhook may undo the ledger's part of a write, and the rest must not be done twice.
    if (isStored) this.left(watched);
    else if (++task.tries < MOST_TRIES) {
      const backoff = task.breaks.isBroken ? BACKOFF : RACE_BACKOFF;
      this.schedule.set(task, this.parts.clock.now() + backoffMs(task.tries, backoff, this.parts.random()));
    } else {
      if (!isConfirmed(task)) this.parts.report.lapsed(watched.serverId, watched.record, 'failed');
      this.left(watched);
    }
  }

  /** Writes have failed, and only one that is stored can show that games can write again. */
  private needsTrial({ breaks, watch }: Task, { observed }: Entry): boolean {
    return watch.isCurrent && (breaks.isBroken || this.parts.sidecars.areWritesBroken(observed.namespace));
  }

  /** When the game will have had its chance, and it is this replica's turn, as things stand. */
  private dueAt(task: Task, entry: Entry): number {
    const { sidecars } = this.parts;
    const { watch, deadline, breaks, wasInFirstList } = task;
    if (sidecars.nodes.hasRenewedSince(entry.observed.nodeName, deadline))
      task.nodeHeardAt ??= this.parts.clock.now() - MARGIN_MS;
    const heardAt = Math.max(
      deadline + LAPSE_GRACE_MS,
      task.nodeHeardAt ?? Infinity,
      breaks.recoveredAt,
      sidecars.recoveredAt(watch, entry, wasInFirstList),
    );
    const turnAt = heardAt + MARGIN_MS + delayOf(task, OTHERS_LAPSE_AFTER_MS);
    return Math.max(turnAt, sidecars.writtenAt(entry, deadline));
  }

  /** Whether the task is done. */
  private async write(task: Task, entry: Entry): Promise<boolean> {
    const isWanted = () => this.tasks.has(task.watched);
    if (isConfirmed(task)) {
      const apply = (before: GameServer) => {
        const server = confirm(before, idOfGrant(task), 'game');
        return server && { server };
      };
      const { kind } = await this.parts.writes.submit(entry, {
        requester: { isLive: isWanted },
        apply,
        urgency: 'saves',
      });
      if (kind === 'failed') task.breaks.began();
      return kind === 'written';
    }
    if (!this.needsTrial(task, entry)) return this.lapse(task, entry);

    const trial = await this.parts.writes.submit(entry, {
      requester: { isLive: isWanted },
      apply: (server) => ({ server }),
      urgency: 'tidies',
    });
    if (trial.kind === 'written') task.breaks.ended();
    else if (trial.kind === 'failed') task.breaks.began();
    return false;
  }

  private async lapse(task: Task, entry: Entry): Promise<boolean> {
    const { writes, store, report, endings } = this.parts;
    const { watched, watch } = task;
    const { record } = watched;
    const isDue = () =>
      this.tasks.has(watched) && !isConfirmed(task) && this.dueAt(task, entry) <= this.parts.clock.now();
    // An outage can go unnoticed for a while, and a write that is sent into one may land before any game is back.
    const begun = this.parts.clock.now();
    const read = await watch.refresh(entry);
    if (read.kind === 'failed') task.breaks.began(begun);
    if (read.kind !== 'found' || !isDue()) return false;
    task.lateVersion ??= read.stored.version;
    // A label may have been set and changed again in versions that only the watch shows.
    const mayHideLabel = ({ version }: GameServer) =>
      record.pending?.labels !== undefined &&
      ![version, task.lateVersion].some((each) => each && watch.progress.hasReached(each));
    const circumstances = () => ({
      ...endings.circumstancesOf(entry),
      ...(task.mayBeRestored && { isRestored: true }),
    });

    const result = await writes.submit(entry, {
      requester: { isLive: isDue, delayed: task.breaks.began.bind(task.breaks, begun) },
      apply: (server) => (mayHideLabel(server) ? undefined : lapse(server, idOfGrant(task), circumstances())),
      urgency: 'tidies',
    });
    if (result.kind === 'failed') task.breaks.began(begun);
    if (result.kind !== 'written') return false;
    const { server, outcome, keptBecause } = result.applied;
    report.lapsed(watched.serverId, record, result.applied);
    if (keptBecause) report.kept(keptBecause);
    store.recordEvent(server, lapseEvent(outcome));
    return true;
  }
}
