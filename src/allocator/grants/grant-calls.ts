import { UsherError } from '../../protocol/errors.js';
import { recordOf } from '../../ledger/grants.js';
import { isInUse } from '../../ledger/ledger.js';
import { deadlineOf, isPending } from '../../ledger/pending.js';
import { confirm, markAnswered, needsConfirming, release, type Released } from '../../ledger/release.js';
import type { GameServer } from '../../model/game-server.js';
import type { KeyedGrant } from '../../model/ledger-types.js';
import { backoffMs, Sleeper, type Clock } from '../../protocol/timing.js';
import type { Store } from '../../store/store.js';
import type { Grant, GrantFacts, Release } from '../allocator.js';
import type { Endings } from '../endings/endings.js';
import type { Inventory } from '../inventory/inventory.js';
import type { SidecarDelays } from '../lapses/sidecar-delays.js';
import type { Report } from '../report.js';
import type { Applied, Change } from '../write/change.js';
import type { Writes } from '../write/writes.js';
import { releaseEvent } from './events.js';
import { GrantFinder, type Found, type GrantJob } from './grant-finder.js';

const MOST_WRITES = 200;
const BACKOFF = { firstMs: 5, longestMs: 200 };
const KEEPS_LOSING = new UsherError('ABORTED', 'other writers kept changing the GameServer');
/** A release whose caller has left is given up after this. */
const RELEASE_PATIENCE_MS = 10_000;

interface GrantCallsParts {
  readonly clock: Clock;
  readonly inventory: Inventory;
  readonly writes: Writes;
  readonly store: Store;
  readonly sidecars: SidecarDelays;
  readonly endings: Endings;
  readonly report: Report;
  readonly random: () => number;
}

interface GrantWrite<T extends Applied> extends Required<Pick<Change<T>, 'apply' | 'requester'>> {
  readonly notBefore?: () => number;
}

export function factsOf({ ledger }: GameServer, record: KeyedGrant): GrantFacts {
  // A grant may have no stored time, but the newest grant's is the ledger's stamp.
  const stamp = ledger?.serial === record.serial ? Date.parse(ledger.stamp) : undefined;
  const lapsesAt = isPending(record) ? deadlineOf(record) : undefined;
  return { grantedAt: record.grantedAt ?? stamp, lapsesAt, client: record.client ?? '' };
}

function grantOn(server: GameServer, found: Found): Grant | undefined {
  const record = recordOf(server, found);
  if (!record) return undefined;
  const facts = factsOf(server, record);
  const isConfirmedOnWatch = found.watched && !isPending(found.watched.record);
  const lapsesAt = isConfirmedOnWatch ? undefined : facts.lapsesAt;
  return { server, ...facts, lapsesAt, lapsed: record.lapsed };
}

/** GetGrant, Confirm and Release, for grants that any replica may have made. */
export class GrantCalls {
  private readonly finder: GrantFinder;
  private readonly sleeper: Sleeper;
  private isClosed = false;

  constructor(private readonly parts: GrantCallsParts) {
    this.sleeper = new Sleeper(parts.clock);
    this.finder = new GrantFinder(parts.inventory, parts.store);
  }

  get(job: GrantJob): Promise<Grant | undefined> {
    return this.answer(job, (record) => !job.call.isPeek && !isInUse(record), markAnswered);
  }

  confirm(job: GrantJob): Promise<Grant | undefined> {
    return this.answer(job, needsConfirming, (server, id) => confirm(server, id, 'call'));
  }

  release(job: GrantJob, keepServer: boolean): Promise<Release | undefined> {
    const calledAt = this.parts.clock.now();
    return this.finder.search(job, 'all', async (grants) => {
      let result: Release | undefined;
      // The winner goes last, or a duplicate would take its place.
      for (const found of grants.toReversed()) {
        const released = await this.releaseOne(job, found, keepServer, calledAt);
        if (!released) continue;
        const { server, outcome, kept, keptBecause } = released;
        this.parts.store.recordEvent(server, releaseEvent(outcome));
        if (keptBecause) this.parts.report.kept(keptBecause);
        const told = outcome === 'shutdown' ? 'SHUT_DOWN' : 'RETURNED';
        const { endsAt } = this.parts.endings.factsOf(found.entry, server);
        result = { outcome: told, serverName: server.name, kept, endsAt };
      }
      return result;
    });
  }

  close(): void {
    this.isClosed = true;
    this.sleeper.wake();
  }

  /** The key's grant, once `change` is stored if its record needs that. */
  private answer(
    job: GrantJob,
    needsChange: (record: KeyedGrant) => boolean,
    change: (server: GameServer, found: Found) => GameServer | undefined,
  ): Promise<Grant | undefined> {
    return this.finder.search(job, 'winner', async ([found], isFresh) => {
      const record = recordOf(found.entry.observed, found);
      if (record && !needsChange(record)) {
        // If the server cannot be read, the view will do, because the watch has not failed.
        if (!isFresh && (await job.watch.refresh(found.entry)).kind === 'gone') return undefined;
        return grantOn(found.entry.observed, found);
      }
      const apply = (before: GameServer) => {
        const server = change(before, found);
        return server && { server };
      };
      const applied = await this.write(job, found, { apply, requester: job.state });
      return applied && grantOn(applied.server, found);
    });
  }

  /** It goes on if its caller leaves during the wait for the sidecar, or a short deadline could never release a seat. */
  private releaseOne(
    job: GrantJob,
    found: Found,
    keepServer: boolean,
    calledAt: number,
  ): Promise<Released | undefined> {
    const { sidecars, endings } = this.parts;
    const { state, watch } = job;
    const { entry } = found;
    const { epoch } = watch;
    const notBefore = () => sidecars.countsWrittenAt(entry, calledAt);
    const isOwed = () => notBefore() > calledAt && this.parts.clock.now() < notBefore() + RELEASE_PATIENCE_MS;
    return this.write(job, found, {
      notBefore,
      requester: {
        isLive: () => watch.epoch === epoch && (state.isLive() || isOwed()),
        delayed: state.delayed.bind(state),
        enter: state.enter.bind(state),
      },
      apply: (server) => release(server, found, { keepServer, ...endings.circumstancesOf(entry) }),
    });
  }

  /** Undefined once the grant is gone, or the write is no longer wanted. */
  private async write<T extends Applied>(
    { state }: GrantJob,
    found: Found,
    write: GrantWrite<T>,
  ): Promise<T | undefined> {
    const { writes, random } = this.parts;
    const { apply, requester, notBefore = () => -Infinity } = write;
    const isWanted = () => !this.isClosed && requester.isLive() && this.finder.stands(found);
    for (let tries = 0; tries < MOST_WRITES; tries++) {
      while (isWanted() && notBefore() > this.parts.clock.now())
        await this.sleeper.sleep(notBefore() - this.parts.clock.now());
      if (!isWanted()) return undefined;
      const result = await writes.submit(found.entry, { requester, apply, urgency: 'saves' });
      if (result.kind === 'written') return result.applied;
      if (result.kind === 'failed') throw result.error;
      if (tries > 1 && result.kind === 'lost') state.heldUpBy(KEEPS_LOSING);
      // If it is void, another change to the grant is on its way, and may yet fail.
      if (tries > 0 || result.kind === 'void') await this.sleeper.sleep(backoffMs(tries, BACKOFF, random()));
    }
    throw KEEPS_LOSING;
  }
}
