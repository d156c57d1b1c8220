import { OUT_OF_REACH_MS } from '../../protocol/call-options.js';
import { unavailable, type UsherError } from '../../protocol/errors.js';
import { hasGoneBack, interpret, mayHideReuse } from '../../ledger/interpret.js';
import { idOf, isNewer, type GameServer } from '../../model/game-server.js';
import type { Ledger } from '../../model/ledger-types.js';
import type { Clock } from '../../protocol/timing.js';
import type { ReadOutcome, Store, Watcher, WatchFailure, WriteOutcome } from '../../store/store.js';
import type { Inventory } from '../inventory/inventory.js';
import type { Entry } from '../inventory/listing.js';
import type { KeyIndex, SeenIn } from '../keys/key-index.js';
import type { Report } from '../report.js';
import { Breaks } from './breaks.js';
import { WatchProgress } from './watch-progress.js';

export const WATCH_IS_LATE = unavailable('the watch of GameServers is late');

export interface WatchListener {
  /** Each version that a list or the watch shows. A reply may have put the entry ahead of it. */
  seen(entry: Entry, server: GameServer, seenIn: SeenIn): void;
  /** The entry has a newer observed version. `afterGap` says that others may lie between. */
  observed(entry: Entry, afterGap: boolean): void;
  /** The entry was Ready, and is now Allocated. `observed` follows. */
  opened(entry: Entry): void;
  /** The entry is about to leave the inventory. */
  deleted(entry: Entry): void;
  /** The watch, and no list, showed this version. `ledger` is the one before it, and `stored` is not interpreted. */
  watched(entry: Entry, change: { server: GameServer; stored: GameServer; ledger: Ledger | undefined }): void;
  /** `isCurrent` or `failure` may have changed. */
  statusChanged(watch: ServerWatch): void;
}

/** Takes in the store's answer to one request about one server. */
export interface Replies {
  toWrite(outcome: WriteOutcome): void;
  toRead(outcome: ReadOutcome): void;
}

interface WatchParts {
  readonly clock: Clock;
  readonly inventory: Inventory;
  readonly keys: KeyIndex;
  readonly store: Store;
  readonly report: Report;
  readonly listener: WatchListener;
}

/** Only the watch can tell what came before someone else's allocation, or before an old copy of the ledger. */
function needsWatch(known: GameServer, stored: GameServer): boolean {
  if (stored.hasCopiedLedger || hasGoneBack(stored, known.ledger)) return !known.hasCopiedLedger;
  const hasGrants = (stored.ledger?.serial ?? 0) > (known.ledger?.ended ?? 0);
  return hasGrants && stored.state === 'Allocated' && mayHideReuse(stored, known);
}

/**
 * One watch of GameServers. Every version reaches the inventory through here, from the watch or from a reply, so it
 * knows how current the inventory is, and notices a store that has gone back in time.
 */
export class ServerWatch implements Watcher<GameServer> {
  readonly progress: WatchProgress;
  readonly keys: KeyIndex;
  readonly breaks: Breaks;
  /** When its first list ended. */
  syncedAt = Infinity;
  failure: WatchFailure | undefined;
  /** Counts restores. What was learnt before one, such as a grant's serial, may mean something else after it. */
  epoch = 0;

  private staleSince: number | undefined;
  /** While a list is read: the version that it has shown of each server. */
  private listedVersions: Map<string, string> | undefined;
  private isListingBackup = false;
  /** Each server that has had a ledger, as the watch last showed it. Replies can put the inventory ahead of that. */
  private lastWatched = new WeakMap<Entry, GameServer>();
  /** Entries from before a restore, whose versions cannot be compared with new ones. */
  private readonly distrusted = new Set<Entry>();
  /** The uid of each server that a reply showed to be gone, and whose last changes the watch has yet to show. */
  private readonly gone = new Map<string, string>();

  constructor(
    /** Empty for all. */
    readonly namespace: string,
    private readonly parts: WatchParts,
  ) {
    this.keys = parts.keys;
    this.breaks = new Breaks(parts.clock);
    this.staleSince = parts.clock.now();
    this.progress = new WatchProgress(() => {
      parts.store.reconnect();
    });
  }

  get hasSynced(): boolean {
    return this.syncedAt < Infinity;
  }

  /** If not, the lack of a match or of a key proves nothing. */
  get isCurrent(): boolean {
    return this.staleSince === undefined;
  }

  get staleForMs(): number {
    return this.staleSince === undefined ? 0 : this.parts.clock.now() - this.staleSince;
  }

  get staleError(): UsherError {
    const { failure } = this;
    const cause = failure ? `cannot watch GameServers: ${failure.cause}` : 'GameServers are still being loaded';
    return unavailable(cause, this.staleForMs >= OUT_OF_REACH_MS ? 'OUT_OF_REACH' : undefined);
  }

  covers(namespace: string): boolean {
    return this.namespace === '' || this.namespace === namespace;
  }

  /** To be called before the request is sent, since its answer cannot be older than what is known by then. */
  repliesAbout(entry: Entry): Replies {
    const { epoch, progress } = this;
    const { cursor } = progress;
    const known = entry.observed;
    const id = idOf(known);
    const isComparable = !this.distrusted.has(entry);
    const isKept = () => this.parts.inventory.get(id) === entry;

    const found = (stored: GameServer, afterGap: boolean) => {
      const isNews = stored.version !== known.version;
      const isFromThePast = isNews && !(isNewer(stored.version, cursor) && isNewer(stored.version, known.version));
      if (isFromThePast && isComparable && epoch === this.epoch) this.parts.store.noteRestore();
      if (isNews) progress.expect(stored.version);
      if (!isKept()) return;
      if (progress.hasReached(stored.version)) progress.explained(id);
      else progress.explainedOnAdvance(id);
      if (afterGap && !this.distrusted.has(entry) && needsWatch(entry.observed, stored)) return;
      this.observe(entry, interpret(stored, this.trusted(entry), this.distrusted.has(entry)), afterGap);
    };
    const missing = () => {
      if (!isKept()) return;
      this.gone.set(id, known.uid);
      progress.surprised(id);
      this.remove(entry);
    };
    return {
      toWrite(outcome) {
        if (outcome.kind === 'written') found(outcome.stored, false);
        else if (outcome.kind === 'gone') missing();
        else if (outcome.kind === 'conflict' && isKept() && entry.observed === known) progress.surprised(id);
      },
      toRead(outcome) {
        if (outcome.kind === 'found') found(outcome.stored, true);
        else if (outcome.kind === 'gone') missing();
      },
    };
  }

  /** Brings the entry up to date, however far behind the watch is. */
  async refresh(entry: Entry): Promise<ReadOutcome> {
    const replies = this.repliesAbout(entry);
    const outcome = await this.parts.store.read(entry.observed);
    replies.toRead(outcome);
    return outcome;
  }

  listStarted(): void {
    if (!this.listedVersions) this.keys.startList();
    this.listedVersions = new Map();
    this.gone.clear();
    this.refreshStatus();
  }

  listed(server: GameServer): void {
    this.listedVersions?.set(idOf(server), server.version);
    this.takeIn(server, true);
  }

  listEnded(version: string): void {
    const listed = this.listedVersions;
    for (const entry of this.entries()) {
      const listedVersion = listed?.get(idOf(entry.observed));
      // A reply can be newer than the list, and then what the list says of that server means nothing.
      if (isNewer(entry.observed.version, version) && !this.distrusted.has(entry)) continue;
      if (listedVersion === undefined) this.remove(entry);
      else if (isNewer(entry.observed.version, listedVersion)) {
        // A restore that bumps the revision shows only in the servers' own versions.
        this.parts.store.noteRestore();
        return;
      }
    }
    for (const id of this.keys.serverIds()) if (!listed?.has(id)) this.keys.remove(id);
    this.listedVersions = undefined;
    this.isListingBackup = false;
    this.gone.clear();
    this.syncedAt = Math.min(this.syncedAt, this.parts.clock.now());
    this.parts.report.listed('gameservers');
    this.progress.advance(version);
    this.progress.explainAll();
    this.failing(undefined);
    this.refreshStatus();
  }

  changed(server: GameServer): void {
    this.takeIn(server, false);
    this.progress.advance(server.version);
  }

  deleted(server: GameServer): void {
    const id = idOf(server);
    const entry = this.parts.inventory.get(id);
    this.keys.remove(id);
    this.gone.delete(id);
    // A read may already have found a new server of the same name.
    if (entry && !isNewer(entry.observed.version, server.version)) this.remove(entry);
    this.progress.explained(id);
    this.progress.advance(server.version);
  }

  /** The old view stays in use until the list has replaced it: it is a fair guess, and every write is conditional. */
  rewound(): void {
    this.epoch++;
    this.isListingBackup = true;
    this.lastWatched = new WeakMap();
    this.parts.report.restored();
    for (const entry of this.entries()) this.distrusted.add(entry);
    for (const id of this.keys.serverIds()) this.keys.remove(id);
    this.listStarted();
    this.progress.reset();
  }

  silentFor(ms: number): void {
    this.breaks.began(this.parts.clock.now() - ms);
  }

  failing(failure: WatchFailure | undefined): void {
    if (!failure && this.isCurrent) this.breaks.ended();
    if (!failure && !this.failure) return;
    if (failure?.cause !== this.failure?.cause) this.parts.report.watchFailing('gameservers', failure);
    this.failure = failure;
    this.refreshStatus();
  }

  private takeIn(stored: GameServer, isListed: boolean): void {
    const { inventory, listener } = this.parts;
    const id = idOf(stored);
    const known = inventory.get(id);
    const previous = known && this.lastWatched.get(known);
    const server = interpret(stored, previous, isListed);
    const seenIn = !isListed ? 'watch' : this.isListingBackup ? 'backup' : 'list';
    // The key index must not learn anything ahead of the watch, as it would from a reply.
    this.keys.update(server, seenIn);
    if (this.gone.get(id) === server.uid) return;

    if (!isListed) this.progress.explained(id);
    const entry = known ?? inventory.add(server);
    if (server.ledger ?? previous) this.lastWatched.set(entry, server);
    if (known) this.observe(entry, server, isListed);
    if (!isListed) listener.watched(entry, { server, stored, ledger: previous?.ledger });
    listener.seen(entry, server, seenIn);
  }

  private observe(entry: Entry, server: GameServer, afterGap: boolean): void {
    const { version, state } = entry.observed;
    if (!this.distrusted.delete(entry) && !isNewer(server.version, version)) return;
    this.parts.inventory.observe(entry, server);
    if (state === 'Ready' && server.state === 'Allocated') this.parts.listener.opened(entry);
    if (server.version !== version) this.parts.listener.observed(entry, afterGap);
  }

  private trusted(entry: Entry): GameServer | undefined {
    return this.distrusted.has(entry) ? undefined : entry.observed;
  }

  private remove(entry: Entry): void {
    this.distrusted.delete(entry);
    this.parts.listener.deleted(entry);
    this.parts.inventory.remove(entry);
  }

  private entries(): Entry[] {
    return [...this.parts.inventory.entries()].filter(({ observed }) => this.covers(observed.namespace));
  }

  private refreshStatus(): void {
    if (this.listedVersions || this.failure || !this.hasSynced) this.staleSince ??= this.parts.clock.now();
    else this.staleSince = undefined;
    if (this.isCurrent) this.breaks.ended();
    else if (this.hasSynced || this.failure) this.breaks.began(this.staleSince);
    this.parts.listener.statusChanged(this);
  }
}
