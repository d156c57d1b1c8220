import { giveBack } from '../../ledger/give-back.js';
import { recordOf, type Hold } from '../../ledger/grants.js';
import type { KeepReason } from '../../ledger/shutdown-guard.js';
import { idOf, type GameServer } from '../../model/game-server.js';
import { Sleeper, type Clock } from '../../protocol/timing.js';
import type { StoredGrant } from '../choose/chooser.js';
import type { Endings } from '../endings/endings.js';
import type { Inventory } from '../inventory/inventory.js';
import type { SidecarDelays } from '../lapses/sidecar-delays.js';
import type { GiveBackOutcome, Report } from '../report.js';
import type { ServerWatch } from '../watch/server-watch.js';
import type { Writes } from '../write/writes.js';

const RETRY_MS = 500;
const REFUSALS_TOLERATED = 5;
/** Over an hour of an outage. */
const MOST_TRIES = 7500;

export interface GiveBackResult {
  readonly outcome: GiveBackOutcome;
  readonly cause?: string;
}

interface GiveBacksParts {
  readonly clock: Clock;
  readonly inventory: Inventory;
  readonly writes: Writes;
  readonly sidecars: SidecarDelays;
  readonly endings: Endings;
  readonly report: Report;
}

interface GiveBackTiming {
  readonly delayMs?: number;
  /** Asked after the delay, and before each write. */
  readonly isDue: () => boolean;
}

/** Gives back grants that no caller was told about, and keeps trying while the store is out of reach. */
export class GiveBacks {
  private readonly running = new Map<string, Promise<GiveBackResult>>();
  private readonly sleeper: Sleeper;
  private phase: 'open' | 'hurrying' | 'closed' = 'open';

  constructor(private readonly parts: GiveBacksParts) {
    this.sleeper = new Sleeper(parts.clock);
  }

  get unfinished(): number {
    return this.running.size;
  }

  /** After a restore, the ledger no longer says who else has been told of the server, so nothing is given back. */
  startFor({ server, hold, epoch }: StoredGrant, watch: ServerWatch, delayMs = 0): Promise<GiveBackResult> {
    return this.start(idOf(server), hold, { delayMs, isDue: () => watch.epoch === epoch });
  }

  /** Resolves when it is done. Asking again meanwhile adds no work. */
  start(serverId: string, hold: Hold, timing: GiveBackTiming): Promise<GiveBackResult> {
    const id = [serverId, hold.origin, hold.serial, hold.holder, timing.delayMs].join(' ');
    const task = this.running.get(id) ?? this.run(serverId, hold, timing).finally(() => this.running.delete(id));
    this.running.set(id, task);
    return task;
  }

  /** Skips the delays, and resolves when nothing is left to give back. */
  async finish(): Promise<void> {
    this.hurry('hurrying');
    while (this.running.size > 0) await Promise.all(this.running.values());
  }

  close(): void {
    this.hurry('closed');
  }

  private hurry(phase: typeof this.phase): void {
    if (this.phase !== 'closed') this.phase = phase;
    this.sleeper.wake();
  }

  private async run(serverId: string, hold: Hold, { delayMs = 0, isDue }: GiveBackTiming): Promise<GiveBackResult> {
    const { clock, inventory, writes, sidecars, endings, report } = this.parts;
    const begun = clock.now();
    const entry = inventory.get(serverId);
    const keyHash = entry && recordOf(entry.observed, hold)?.keyHash;
    const ended = (outcome: GiveBackOutcome, cause?: string, keptBecause?: KeepReason) => {
      report.gaveBack(serverId, outcome, { cause, keyHash, keptBecause });
      if (keptBecause) report.kept(keptBecause);
      return { outcome, cause };
    };
    if (delayMs > 0 && this.phase === 'open') await this.sleeper.sleep(delayMs);
    // The game may have let someone in as soon as it was Allocated, and its sidecar has yet to say so.
    const lateMs = () => (entry ? sidecars.countsWrittenAt(entry, begun) - clock.now() : 0);
    const apply = (server: GameServer) => entry && giveBack(server, hold, endings.circumstancesOf(entry));
    const wouldEnd = () => entry && apply(entry.listing.server)?.outcome === 'shutdown';
    while (this.phase !== 'closed' && lateMs() > 0 && wouldEnd()) await this.sleeper.sleep(lateMs());
    let cause = 'other writers kept changing the server';
    for (let tries = 0, refusals = 0; tries < MOST_TRIES && refusals < REFUSALS_TOLERATED; tries++) {
      if (this.phase === 'closed') return { outcome: 'failed', cause: 'this replica has shut down' };
      if (!isDue()) return { outcome: 'left' };
      const result = await writes.submit(inventory.get(serverId), {
        urgency: 'tidies',
        requester: { isLive: isDue },
        apply,
      });
      if (result.kind === 'written') return ended(result.applied.outcome, undefined, result.applied.keptBecause);
      if (result.kind === 'void') return ended('left');
      // A second try could take away a seat that is somebody else's.
      if (result.kind === 'untraceable') return ended('failed', 'its write may or may not have been stored');
      if (result.kind === 'lost') continue;
      cause = result.error.message;
      if (result.error.code === 'INVALID_ARGUMENT') refusals++;
      await this.sleeper.sleep(RETRY_MS);
    }
    return ended('failed', cause);
  }
}
