import { backoffMs } from '#client/timing';
import { UsherError } from '../../allocation/errors.js';
import { idOf, type GameServer } from '../../allocation/game-server.js';
import { recordOf, type GrantId } from '../../allocation/grants.js';
import { hashKey } from '../../allocation/hash.js';
import type { KeyedGrant } from '../../allocation/ledger.js';
import { deadlineOf, isPending } from '../../allocation/pending.js';
import { confirm, needsConfirming, release } from '../../allocation/release.js';
import type { Inventory } from '../../inventory/inventory.js';
import type { Entry } from '../../inventory/listing.js';
import type { Store } from '../../store/store.js';
import type { Grant, GrantCall, GrantFacts, Release } from '../allocator.js';
import { keyOf, RECHECK_MS, UNDECIDED, type Sighting } from '../keys/key-index.js';
import { KEY_UNCHECKED } from '../keys/keyed-calls.js';
import type { ServerWatch } from '../server-watch.js';
import type { TimedCall } from '../timed-call.js';
import type { Applied, Change } from '../write/change.js';
import type { Writes } from '../write/writes.js';

/** Another replica may have answered with a grant that this one's watch has yet to show. */
const KEY_PATIENCE_MS = 2000;
/** By then, a watch that has said nothing is replaced, in case it is broken. */
const SILENCE_MS = 1000;
const MOST_WRITES = 200;
const BACKOFF = { firstMs: 5, longestMs: 200 };
const KEEPS_LOSING = new UsherError('ABORTED', 'other writers kept changing the GameServer');

/** One look-up, confirmation or release. */
export interface GrantJob {
  readonly call: GrantCall;
  readonly state: TimedCall<unknown>;
  readonly watch: ServerWatch;
}

/** A grant that stands, as far as this replica knows. */
interface Found extends GrantId {
  readonly entry: Entry;
  /** Absent if it was found only by reading the server that the caller named. */
  readonly sighting: Sighting | undefined;
}

interface GrantCallsParts {
  readonly inventory: Inventory;
  readonly writes: Writes;
  readonly store: Store;
  readonly random: () => number;
}

export function factsOf({ ledger }: GameServer, record: KeyedGrant): GrantFacts {
  // An older replica stored no time, but the newest grant's is the ledger's stamp.
  const stamp = ledger?.serial === record.serial ? Date.parse(ledger.stamp) : undefined;
  const lapsesAt = isPending(record) ? deadlineOf(record) : undefined;
  return { grantedAt: record.grantedAt ?? stamp, lapsesAt, client: record.client ?? '' };
}

function grantOn(server: GameServer, found: Found): Grant | undefined {
  const record = recordOf(server, found);
  if (!record) return undefined;
  const facts = factsOf(server, record);
  const isConfirmedOnWatch = found.sighting && !isPending(found.sighting.record);
  return { server, source: 'local', ...facts, lapsesAt: isConfirmedOnWatch ? undefined : facts.lapsesAt };
}

/** GetGrant, Confirm and Release, for grants that any replica may have made. */
export class GrantCalls {
  constructor(private readonly parts: GrantCallsParts) {}

  get(job: GrantJob): Promise<Grant | undefined> {
    return this.search(job, 'winner', ([found], isFresh) => this.current(job, found, isFresh));
  }

  confirm(job: GrantJob): Promise<Grant | undefined> {
    return this.search(job, 'winner', async ([found], isFresh) => {
      const record = recordOf(found.entry.observed, found);
      if (record && !needsConfirming(record)) return this.current(job, found, isFresh);
      const applied = await this.write(job, found, (before) => {
        const server = confirm(before, found, 'call');
        return server && { server };
      });
      return applied && grantOn(applied.server, found);
    });
  }

  release(job: GrantJob, keepServer: boolean): Promise<Release | undefined> {
    return this.search(job, 'all', async (grants) => {
      let result: Release | undefined;
      // The winner goes last, or a duplicate would take its place.
      for (const found of grants.toReversed()) {
        // A restore may have lost the grants of others on the server.
        const mustKeep = keepServer || found.sighting?.seenIn === 'backup';
        const released = await this.write(job, found, (server) => release(server, found, mustKeep));
        if (!released) continue;
        const { server, outcome, kept } = released;
        const message = outcome === 'shutdown' ? 'Its grant was released, so it was shut down' : 'A grant was released';
        this.parts.store.recordEvent(server, { type: 'Normal', reason: 'Released', message });
        result = {
          outcome: outcome === 'shutdown' ? 'SHUT_DOWN' : 'RETURNED',
          serverName: server.name,
          source: 'local',
          kept,
        };
      }
      return result;
    });
  }

  /** Has `act` deal with the key's grants, the winner first, until it gives a result or none can turn up any more. */
  private async search<Result>(
    job: GrantJob,
    wanted: 'winner' | 'all',
    act: (grants: readonly [Found, ...Found[]], isFresh: boolean) => Promise<Result | undefined>,
  ): Promise<Result | undefined> {
    const { call, state, watch } = job;
    const begun = performance.now();
    const keyHash = hashKey(call.idempotencyKey);
    const key = keyOf(call.namespace, keyHash);
    const unfollow = watch.keys.follow(key, state.wake);
    try {
      const named = await this.readNamed(job, keyHash);
      for (let rounds = 0; state.isLive(); rounds++) {
        if (watch.failure) throw watch.staleError;
        const { grants, isDecided } = this.standing(job, key, named === 'absent' ? undefined : named);
        const [first, ...others] = grants;
        const waitedMs = performance.now() - begun;
        if (first && (isDecided || wanted === 'all')) {
          const isFresh = rounds === 0 && typeof named === 'object' && first.entry === named.entry;
          const result = await act([first, ...others], isFresh);
          if (result) return result;
        } else if (first) {
          if (waitedMs > KEY_PATIENCE_MS) throw UNDECIDED;
          await state.pause(RECHECK_MS);
        } else if (named === 'absent') return undefined;
        else if (waitedMs < KEY_PATIENCE_MS) {
          state.heldUpBy(undefined);
          if (waitedMs >= SILENCE_MS) this.parts.store.reconnect();
          await state.pause((waitedMs < SILENCE_MS ? SILENCE_MS : KEY_PATIENCE_MS) - waitedMs);
        } else if (watch.isCurrent && !watch.progress.isWrongSince(begun + SILENCE_MS, state.wake)) return undefined;
        else {
          state.heldUpBy(KEY_UNCHECKED);
          await state.pause();
        }
      }
      return undefined;
    } finally {
      unfollow();
    }
  }

  /** The key's grant on the server that the caller named. Undefined if only the watch can tell. */
  private async readNamed({ call, watch }: GrantJob, keyHash: string): Promise<Found | 'absent' | undefined> {
    const { namespace, serverName: name } = call;
    if (name === undefined) return undefined;
    const entry = this.parts.inventory.get(idOf({ namespace, name }));
    const read = await (entry ? watch.refresh(entry) : this.parts.store.read({ namespace, name }));
    if (read.kind === 'failed') return undefined;
    const { ledger, state } = read.kind === 'found' ? read.stored : { ledger: undefined, state: '' };
    const record = state === 'Allocated' ? ledger?.keyed.find((each) => each.keyHash === keyHash) : undefined;
    if (!ledger || !record) return 'absent';
    return entry && { entry, origin: ledger.origin, serial: record.serial, sighting: undefined };
  }

  /** The winner first. A caller that names a server was answered with it, so that grant has won. */
  private standing({ watch: { keys } }: GrantJob, key: string, named: Found | undefined) {
    const { inventory } = this.parts;
    const stands = (found: Found) =>
      inventory.get(idOf(found.entry.observed)) === found.entry && recordOf(found.entry.observed, found) !== undefined;
    const sighted = keys.grantsOf(key).flatMap((sighting): Found[] => {
      const entry = inventory.get(sighting.serverId);
      return entry ? [{ entry, origin: sighting.origin, serial: sighting.record.serial, sighting }] : [];
    });
    const all = sighted.filter(stands);
    const winner =
      named && stands(named)
        ? (all.find(({ entry, serial }) => entry === named.entry && serial === named.serial) ?? named)
        : all.find(({ sighting }) => sighting === keys.winnerOf(key));
    return { grants: [...new Set(winner ? [winner, ...all] : all)], isDecided: winner !== undefined };
  }

  /** If the server cannot be read, the view will do, because the watch has not failed. */
  private async current({ watch }: GrantJob, found: Found, isFresh: boolean): Promise<Grant | undefined> {
    if (!isFresh && (await watch.refresh(found.entry)).kind === 'gone') return undefined;
    return grantOn(found.entry.observed, found);
  }

  /** Undefined once the grant is gone, or the caller is. */
  private async write<T extends Applied>(
    { state }: GrantJob,
    found: Found,
    apply: Change<T>['apply'],
  ): Promise<T | undefined> {
    const { inventory, writes, random } = this.parts;
    const { entry } = found;
    for (let tries = 0; tries < MOST_WRITES; tries++) {
      if (!state.isLive() || inventory.get(idOf(entry.observed)) !== entry || !recordOf(entry.observed, found))
        return undefined;
      const result = await writes.submit(entry, { waiter: state, apply });
      if (result.kind === 'written') return result.applied;
      if (result.kind === 'failed') throw result.error;
      if (tries > 1 && result.kind === 'lost') state.heldUpBy(KEEPS_LOSING);
      // If it is void, another change to the grant is on its way, and may yet fail.
      if (tries > 0 || result.kind === 'void') await state.pause(backoffMs(tries, BACKOFF, random()));
    }
    throw KEEPS_LOSING;
  }
}
