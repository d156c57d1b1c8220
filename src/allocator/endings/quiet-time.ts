import { Schedule } from '../../base/schedule.js';
import { ledgerOf } from '../../ledger/ledger.js';
import { asRestored, withEnding } from '../../ledger/match.js';
import { shutDown, type EndingCause } from '../../ledger/shutdown-guard.js';
import { idOf, stampOf, type GameServer } from '../../model/game-server.js';
import { backoffMs, type Clock } from '../../protocol/timing.js';
import type { Store } from '../../store/store.js';
import { endingEvent } from '../grants/events.js';
import type { Inventory } from '../inventory/inventory.js';
import type { Entry } from '../inventory/listing.js';
import type { SidecarDelays } from '../lapses/sidecar-delays.js';
import type { Report } from '../report.js';
import type { ServerWatch } from '../watch/server-watch.js';
import type { Change } from '../write/change.js';
import type { Writes } from '../write/writes.js';
import type { EmptyServers, Spell } from './empty-servers.js';

export const DEFAULT_QUIET_MS = 120_000;
/** These writes go before new grants, so a thousand that fall due together must not take the whole window. */
const MOST_AT_ONCE = 4;
/** Replicas spread their writes over this time, so that one does the work. */
const SPREAD_MS = 2000;
const RECHECK_MS = 1000;
const BACKOFF = { firstMs: 50, longestMs: 300_000 };
/** About a day. */
const MOST_TRIES = 300;

export interface QuietTimeParts {
  readonly clock: Clock;
  readonly quietMs: number;
  readonly empties: EmptyServers;
  readonly inventory: Inventory;
  readonly writes: Writes;
  readonly store: Store;
  readonly sidecars: SidecarDelays;
  readonly report: Report;
  readonly random: () => number;
  readonly watchOf: (entry: Entry) => ServerWatch;
}

interface Due {
  readonly cause: EndingCause;
  readonly at: number;
  readonly spell: Spell;
}

/** Gives the games of empty servers time to object, and then ends them. No other code writes a Shutdown that late. */
export class QuietTime {
  private readonly schedule: Schedule<Entry>;
  private readonly running = new Set<Entry>();
  /** The writes that were tried for each server since it was last allocated. */
  private readonly tries = new WeakMap<Entry, { readonly stamp: string | undefined; readonly count: number }>();
  /** A version that was current at the due time. Once the watch is there, no player of the quiet time can be unseen. */
  private readonly lateVersions = new WeakMap<Spell, { readonly dueAt: number; readonly version: string }>();
  private readonly namespacesOnTrial = new Set<string>();
  private isClosed = false;

  constructor(private readonly parts: QuietTimeParts) {
    this.schedule = new Schedule(parts.clock, this.run.bind(this), MOST_AT_ONCE);
  }

  /** By the store's clock, if nothing comes between. Undefined if the server stays. */
  endsAt(entry: Entry, server = entry.observed): number | undefined {
    const { clock, store, quietMs } = this.parts;
    const { at } = this.due(entry, server) ?? {};
    if (at === undefined || this.triesFor(entry) >= MOST_TRIES) return undefined;
    return store.now() + (at === Infinity ? quietMs : Math.max(0, at - clock.now()));
  }

  review(entry: Entry): void {
    const { clock, sidecars, quietMs, random } = this.parts;
    if (this.isClosed || this.running.has(entry)) return;
    sidecars.nodes.watchLeases();
    const at = this.amendment(entry) ? clock.now() : this.due(entry, entry.observed)?.at;
    const tries = this.triesFor(entry);
    if (at === undefined || tries >= MOST_TRIES) {
      this.schedule.delete(entry);
      return;
    }
    const lookAt = at < Infinity ? at : clock.now() + Math.max(RECHECK_MS, quietMs / 8);
    const delayMs = tries > 0 ? backoffMs(tries, BACKOFF, random()) : random() * Math.min(SPREAD_MS, quietMs / 2);
    const wantedAt = Math.max(lookAt, clock.now()) + delayMs;
    // A game that writes often must not put its turn off for ever.
    if (wantedAt < this.schedule.timeOf(entry)) this.schedule.set(entry, wantedAt);
  }

  deleted(entry: Entry): void {
    this.schedule.delete(entry);
  }

  close(): void {
    this.isClosed = true;
    this.schedule.clear();
  }

  private due(entry: Entry, server: GameServer): Due | undefined {
    const { empties, sidecars, watchOf, quietMs } = this.parts;
    const outlook = empties.outlookOf(entry, server);
    const spell = empties.spells.get(entry);
    if (!outlook.cause || !spell) return undefined;
    const quietSince = Math.max(spell.quietSince, sidecars.heardSince(watchOf(entry), entry));
    return { cause: outlook.cause, at: Math.max(outlook.notBefore, quietSince + quietMs), spell };
  }

  private triesFor(entry: Entry): number {
    const { stamp, count = 0 } = this.tries.get(entry) ?? {};
    return stamp === stampOf(entry.observed) ? count : 0;
  }

  /** Stores what this replica has seen and others may not: that a game has objected, or that a restore has hidden it. */
  private amendment(entry: Entry): Change['apply'] | undefined {
    const { empties } = this.parts;
    const isUnmarked = ({ ledger }: GameServer) =>
      empties.spells.has(entry) && empties.circumstancesOf(entry).isRestored && !ledger?.authorship.isUnheard;
    const isNeeded = (server: GameServer) => empties.hasObjected(entry, server) || isUnmarked(server);
    if (!isNeeded(entry.observed)) return undefined;
    return (server, write) => {
      const ledger = withEnding(ledgerOf(server, write), undefined);
      return isNeeded(server)
        ? { server: { ...server, ledger: isUnmarked(server) ? asRestored(ledger) : ledger } }
        : undefined;
    };
  }

  private async run(entry: Entry): Promise<void> {
    const { clock, inventory } = this.parts;
    const { observed } = entry;
    const amendment = this.amendment(entry);
    const due = this.due(entry, observed);
    const isDue = due !== undefined && due.at <= clock.now();
    if (!amendment && isDue && this.isUnheard(entry, due)) {
      this.schedule.set(entry, clock.now() + RECHECK_MS);
      return;
    }
    this.running.add(entry);
    if (amendment) await this.write(entry, { apply: amendment });
    else if (isDue) await this.end(entry, due);
    else if (due) await this.tryWrites(entry);
    this.running.delete(entry);
    if (inventory.get(idOf(observed)) === entry) this.review(entry);
  }

  /** Whether the Node or the watch has yet to show the end of the quiet time. */
  private isUnheard(entry: Entry, { at, spell }: Due): boolean {
    const { sidecars, watchOf } = this.parts;
    const late = this.lateVersions.get(spell);
    const isWatchBehind = late?.dueAt === at && !watchOf(entry).progress.hasReached(late.version);
    return isWatchBehind || !sidecars.nodes.hasRenewedSince(entry.observed.nodeName, at);
  }

  /** Where writes have failed, only one that is stored can show that games can write again. */
  private async tryWrites(entry: Entry): Promise<void> {
    const { sidecars, watchOf } = this.parts;
    const { namespace } = entry.observed;
    if (!sidecars.areWritesBroken(namespace) || !watchOf(entry).isCurrent || this.namespacesOnTrial.has(namespace))
      return;
    this.namespacesOnTrial.add(namespace);
    await this.write(entry, { apply: (server) => ({ server }) });
    this.namespacesOnTrial.delete(namespace);
  }

  private async end(entry: Entry, { at: dueAt, spell }: Due): Promise<void> {
    const { clock, store, report, watchOf } = this.parts;
    const watch = watchOf(entry);
    const startAgain = () => void (spell.quietSince = clock.now() + RECHECK_MS);
    const causeFor = (server: GameServer) => {
      const due = this.due(entry, server);
      return due?.spell === spell && due.at <= clock.now() ? due.cause : undefined;
    };
    // An outage can go unnoticed for a while, and a write that is sent into one may land before any game is back.
    const read = await watch.refresh(entry);
    if (read.kind === 'failed') startAgain();
    if (read.kind !== 'found' || !causeFor(entry.observed)) return;
    if (this.lateVersions.get(spell)?.dueAt !== dueAt) {
      this.lateVersions.set(spell, { dueAt, version: read.stored.version });
      // It reads again once the watch is there, since the game may have written by then.
      if (!watch.progress.hasReached(read.stored.version)) return;
    }

    const applied = await this.write(entry, {
      requester: { isLive: () => causeFor(entry.observed) !== undefined, delayed: startAgain },
      apply(server) {
        const cause = causeFor(server);
        return cause && { server: shutDown(server), cause };
      },
    });
    if (!applied) return;
    const emptyMs = clock.now() - spell.since;
    report.reclaimed(entry, applied.cause, emptyMs);
    store.recordEvent(applied.server, endingEvent(applied.cause, emptyMs));
  }

  private async write<T extends { server: GameServer }>(entry: Entry, change: Omit<Change<T>, 'urgency'>) {
    const { writes, report } = this.parts;
    const result = await writes.submit(entry, { ...change, urgency: 'tidies' });
    // A webhook may undo what was stored, so those count too.
    const tries = this.triesFor(entry) + 1;
    this.tries.set(entry, { stamp: stampOf(entry.observed), count: tries });
    if (tries === MOST_TRIES)
      report.couldNotReclaim(entry, result.kind === 'failed' ? result.error.message : 'its writes did not last');
    return result.kind === 'written' ? result.applied : undefined;
  }
}
