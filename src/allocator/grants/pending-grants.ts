import { backoffMs, Sleeper } from '#client/timing';
import type { ClusterNode, GameServer } from '../../allocation/game-server.js';
import type { GrantId } from '../../allocation/grants.js';
import { deadlineOf, isPending, LAPSE_GRACE_MS } from '../../allocation/pending.js';
import { confirm, lapse, type Released } from '../../allocation/release.js';
import type { Inventory } from '../../inventory/inventory.js';
import type { Entry } from '../../inventory/listing.js';
import type { Store } from '../../store/store.js';
import type { Sighting } from '../keys/key-index.js';
import type { Report } from '../report.js';
import type { ServerWatch } from '../server-watch.js';
import type { Writes } from '../write/writes.js';
import { Schedule } from './schedule.js';

// The replica that made a grant acts first. The others follow within these spans, in case it has died.
const OTHERS_LAPSE_AFTER_MS = [2000, 5000] as const;
const OTHERS_CONFIRM_AFTER_MS = [1000, 2000] as const;
const MARGIN_MS = 100;
const MOST_AT_ONCE = 32;
/** A write that hangs must not keep others from starting. */
const SLOT_HELD_MS = 1000;
const BACKOFF = { firstMs: 50, longestMs: 30_000 };
const RACE_BACKOFF = { firstMs: 50, longestMs: 500 };
const MOST_TRIES = 200;

const EVENTS: Record<Released['outcome'], string> = {
  shutdown: 'Nothing confirmed its grant in time, so it was shut down',
  returned: 'Nothing confirmed a grant in time, so it was released',
  partial: 'Some players of a grant did not arrive in time, so their seats were released',
};

interface PendingGrantsParts {
  readonly inventory: Inventory;
  readonly writes: Writes;
  readonly store: Store;
  readonly report: Report;
  readonly replica: string;
  readonly hearingMs: number;
  readonly random: () => number;
}

/** One grant whose confirmation or lapse is yet to be stored. */
interface Task {
  readonly sighting: Sighting;
  readonly watch: ServerWatch;
  /** 0 on the replica that made the grant, and else up to 1. */
  readonly turn: number;
  tries: number;
  isRunning: boolean;
  /** Since when writes to its server are known to work. The game's own may have failed for as long as Usher's did. */
  writableSince: number;
  /** A version that was current after the deadline. Once the watch is there, no timely confirmation can be unseen. */
  lateVersion?: string | undefined;
}

const delayOf = ({ turn }: Task, [soonest, latest]: readonly [number, number]) =>
  turn === 0 ? 0 : soonest + turn * (latest - soonest);

/** A restore may have lost the grant's confirmation, and its match may be in full swing. */
const isConfirmed = ({ sighting }: Task) => !isPending(sighting.record) || sighting.seenIn === 'backup';

const idOfGrant = ({ sighting: { origin, record } }: Task): GrantId => ({ origin, serial: record.serial });

/** Stores the confirmations that games give, and lets the other pending grants lapse. Every replica runs this. */
export class PendingGrants {
  private readonly tasks = new Map<Sighting, Task>();
  private readonly schedule = new Schedule<Task>(this.runBriefly.bind(this), MOST_AT_ONCE);
  /** Overdue, while their watch or their Node is down. */
  private readonly held = new Set<Task>();
  /** Only for Nodes that have been seen not Ready. Infinity while they still are. */
  private readonly nodesReadySince = new Map<string, number>();
  private isClosed = false;

  constructor(private readonly parts: PendingGrantsParts) {}

  get count(): number {
    return this.tasks.size;
  }

  arrived(watch: ServerWatch, sighting: Sighting): void {
    const { record, seenIn } = sighting;
    if (!record.pending || this.isClosed) return;
    const { replica, random, report } = this.parts;
    const isOwn = record.holders[0]?.includes(replica.slice(-6)) === true;
    if (isOwn && seenIn !== 'backup') report.madePending();
    const task = {
      sighting,
      watch,
      turn: isOwn ? 0 : 1 - random(),
      tries: 0,
      isRunning: false,
      writableSince: -Infinity,
    };
    this.tasks.set(sighting, task);
    if (isConfirmed(task)) {
      this.confirmed(sighting);
      return;
    }
    // Another replica's clock is trusted only for a grant that this one did not see being made.
    const { withinMs } = record.pending;
    const leftMs = seenIn === 'watch' ? withinMs : Math.min(withinMs, deadlineOf(record) - Date.now());
    this.schedule.set(
      task,
      performance.now() + leftMs + LAPSE_GRACE_MS + MARGIN_MS + delayOf(task, OTHERS_LAPSE_AFTER_MS),
    );
  }

  confirmed(sighting: Sighting): void {
    const task = this.tasks.get(sighting);
    if (!sighting.record.pending) this.left(sighting);
    else if (task && !task.isRunning) {
      this.held.delete(task);
      this.schedule.set(task, performance.now() + delayOf(task, OTHERS_CONFIRM_AFTER_MS));
    }
  }

  left(sighting: Sighting): void {
    const task = this.tasks.get(sighting);
    if (!task) return;
    this.tasks.delete(sighting);
    this.held.delete(task);
    this.schedule.delete(task);
  }

  nodeChanged(name: string, node: ClusterNode | undefined): void {
    const wasDown = this.nodesReadySince.get(name) === Infinity;
    if (!node) this.nodesReadySince.delete(name);
    else if (!node.ready) this.nodesReadySince.set(name, Infinity);
    else if (wasDown) this.nodesReadySince.set(name, performance.now());
    if (wasDown && node?.ready !== false) this.resume();
  }

  /** A watch or a Node is back. */
  resume(): void {
    for (const task of this.held) this.schedule.set(task, performance.now());
    this.held.clear();
  }

  close(): void {
    this.isClosed = true;
    this.tasks.clear();
    this.held.clear();
    this.schedule.clear();
  }

  private runBriefly(task: Task): Promise<void> {
    const slot = new Sleeper();
    const held = slot.sleep(SLOT_HELD_MS);
    void this.run(task).finally(slot.wake);
    return held;
  }

  private async run(task: Task): Promise<void> {
    const { sighting } = task;
    const entry = this.parts.inventory.get(sighting.serverId);
    // The server is gone, and the watch has yet to say so.
    if (!entry) return;
    const heardAt = isConfirmed(task) || task.writableSince === Infinity ? 0 : this.heardAt(task, entry);
    if (heardAt > performance.now()) {
      if (heardAt === Infinity) this.held.add(task);
      else this.schedule.set(task, heardAt + MARGIN_MS + delayOf(task, OTHERS_LAPSE_AFTER_MS));
      return;
    }

    task.isRunning = true;
    const isStored = await this.write(task, entry);
    task.isRunning = false;
    if (!this.tasks.has(sighting)) return;
    // A webhook may undo the ledger's part of a write, and the rest must not be done twice.
    if (isStored) this.left(sighting);
    else if (++task.tries < MOST_TRIES) {
      const backoff = task.writableSince === Infinity ? BACKOFF : RACE_BACKOFF;
      this.schedule.set(task, performance.now() + backoffMs(task.tries, backoff, this.parts.random()));
    } else {
      if (!isConfirmed(task)) this.parts.report.lapsed(sighting.serverId, sighting.record, 'failed');
      this.left(sighting);
    }
  }

  /** When the game will have had its chance, as things stand. */
  private heardAt({ watch, writableSince }: Task, { observed }: Entry): number {
    const nodeSince = this.nodesReadySince.get(observed.nodeName) ?? -Infinity;
    return Math.max(watch.currentSince, nodeSince, writableSince) + this.parts.hearingMs;
  }

  /** Whether the task is done. */
  private async write(task: Task, entry: Entry): Promise<boolean> {
    const isWanted = () => this.tasks.has(task.sighting);
    if (isConfirmed(task)) {
      const apply = (before: GameServer) => {
        const server = confirm(before, idOfGrant(task), 'game');
        return server && { server };
      };
      const { kind } = await this.parts.writes.submit(entry, { waiter: { isLive: isWanted }, apply });
      if (kind === 'failed') task.writableSince = Infinity;
      return kind === 'written';
    }
    if (task.writableSince < Infinity) return this.lapse(task, entry);

    const trial = await this.parts.writes.submit(entry, {
      waiter: { isLive: isWanted },
      apply: (server) => ({ server }),
    });
    if (trial.kind === 'written') task.writableSince = performance.now();
    return false;
  }

  private async lapse(task: Task, entry: Entry): Promise<boolean> {
    const { writes, store, report } = this.parts;
    const { sighting, watch } = task;
    const { record } = sighting;
    const isDue = () =>
      this.tasks.has(sighting) && !isConfirmed(task) && this.heardAt(task, entry) <= performance.now();
    // A label may have been set and changed again in versions that only the watch shows.
    const mayHideLabel = ({ version }: GameServer) =>
      record.pending?.labels !== undefined &&
      ![version, task.lateVersion].some((each) => each && watch.progress.hasReached(each));

    const result = await writes.submit(entry, {
      waiter: { isLive: isDue, delayed: () => (task.writableSince = Infinity) },
      apply: (server) => (mayHideLabel(server) ? undefined : lapse(server, idOfGrant(task))),
    });
    if (result.kind === 'written') {
      const { server, outcome } = result.applied;
      report.lapsed(sighting.serverId, record, result.applied);
      store.recordEvent(server, { type: 'Warning', reason: 'GrantLapsed', message: EVENTS[outcome] });
      return true;
    }
    if (result.kind === 'failed') task.writableSince = Infinity;
    else if (record.pending?.labels && !task.lateVersion && isDue()) {
      const read = await watch.refresh(entry);
      if (read.kind === 'found') task.lateVersion = read.stored.version;
    }
    return false;
  }
}
