import { recordOf, type GrantId } from '../../ledger/grants.js';
import { hashKey } from '../../ledger/hash.js';
import { isMarkedFirst } from '../../ledger/holders.js';
import { hasGoneBack } from '../../ledger/interpret.js';
import { idOf } from '../../model/game-server.js';
import type { Store } from '../../store/store.js';
import type { GrantCall } from '../allocator.js';
import type { Inventory } from '../inventory/inventory.js';
import type { Entry } from '../inventory/listing.js';
import { keyOf, RECHECK_MS, UNDECIDED, type WatchedGrant } from '../keys/key-index.js';
import { KEY_UNCHECKED } from '../keys/keyed-calls.js';
import type { TimedCall } from '../timed-call.js';
import type { ServerWatch } from '../watch/server-watch.js';

/** Another replica may have answered with a grant that this one's watch has yet to show. */
const KEY_PATIENCE_MS = 2000;
/** By then, a watch that has said nothing is replaced, in case it is broken. */
const SILENCE_MS = 1000;

/** One look-up, confirmation or release. */
export interface GrantJob {
  readonly call: GrantCall;
  readonly state: TimedCall<unknown>;
  readonly watch: ServerWatch;
}

/** A grant that stands, as far as this replica knows. */
export interface Found extends GrantId {
  readonly entry: Entry;
  /** Absent if it was found only by reading the server that the caller named. */
  readonly watched: WatchedGrant | undefined;
}

/** Deals with a key's grants, the winner first. `isFresh` says that its server has just been read. */
type Act<Result> = (grants: readonly [Found, ...Found[]], isFresh: boolean) => Promise<Result | undefined>;

/** Finds a key's grants, which any replica may have made a moment ago. */
export class GrantFinder {
  constructor(
    private readonly inventory: Inventory,
    private readonly store: Store,
  ) {}

  stands(found: Found): boolean {
    const { entry } = found;
    return this.inventory.get(idOf(entry.observed)) === entry && recordOf(entry.observed, found) !== undefined;
  }

  /** Calls `act` until it gives a result, or no grant can turn up any more. */
  search<Result>(job: GrantJob, wanted: 'winner' | 'all', act: Act<Result>): Promise<Result | undefined> {
    const { call, state, watch } = job;
    const keyHash = hashKey(call.idempotencyKey);
    const unfollow = watch.keys.follow(keyOf(call.namespace, keyHash), state.wake);
    const result =
      call.serverName === undefined
        ? this.onWatch(job, keyHash, wanted, act)
        : this.onNamedServer(job, keyHash, call.serverName, wanted, act);
    return result.finally(unfollow);
  }

  /** The caller was answered with that server, so the key's grant on any other is not the one that it means. */
  private async onNamedServer<Result>(
    job: GrantJob,
    keyHash: string,
    name: string,
    wanted: 'winner' | 'all',
    act: Act<Result>,
  ) {
    const { call, state, watch } = job;
    const { namespace } = call;
    const entryNow = () => this.inventory.get(idOf({ namespace, name }));
    const known = entryNow();
    const read = await (known ? watch.refresh(known) : this.store.read({ namespace, name }));
    if (read.kind === 'failed') return this.onWatch(job, keyHash, wanted, act);
    if (read.kind === 'gone' || read.stored.state !== 'Allocated') return undefined;
    const { version, ledger } = read.stored;
    const isCopy = read.stored.hasCopiedLedger || hasGoneBack(read.stored, entryNow()?.observed.ledger);
    if (!isCopy && !ledger?.keyed.some((each) => each.keyHash === keyHash)) return undefined;

    // A new server, or a version that only the watch can interpret, is not in the inventory yet.
    const isFresh = entryNow()?.observed.version === version;
    while (!isFresh && !watch.progress.hasReached(version) && state.isLive()) {
      watch.progress.expect(version, state.wake);
      state.heldUpBy(KEY_UNCHECKED);
      await state.pause();
    }
    state.heldUpBy(undefined);
    const entry = entryNow();
    const { origin = '', keyed = [] } = entry?.observed.ledger ?? {};
    const watchedGrants = watch.keys.grantsOf(keyOf(namespace, keyHash));
    const [first, ...others] = keyed.flatMap(({ serial, keyHash: each }): Found[] => {
      if (!entry || each !== keyHash) return [];
      const watched = watchedGrants.find(
        ({ serverId, record }) => serverId === idOf(entry.observed) && record.serial === serial,
      );
      return [{ entry, origin, serial, watched }];
    });
    return first && state.isLive() ? act([first, ...others], isFresh) : undefined;
  }

  private async onWatch<Result>(job: GrantJob, keyHash: string, wanted: 'winner' | 'all', act: Act<Result>) {
    const { call, state, watch } = job;
    const [begun, calledAt] = [performance.now(), this.store.now()];
    let hasActed = false;
    // Once a grant has gone from under a release, one that was made after the call came is another match's.
    const isMeant = ({ entry, watched }: Found) =>
      (call.serverName ?? entry.observed.name) === entry.observed.name &&
      !(hasActed && wanted === 'all' && (watched?.record.grantedAt ?? 0) > calledAt);
    while (state.isLive()) {
      if (watch.failure) throw watch.staleError;
      const { grants, isDecided } = this.standing(watch, keyOf(call.namespace, keyHash));
      const [first, ...others] = grants.filter(isMeant);
      const waitedMs = performance.now() - begun;
      // A tie that lasts is between grants that were all answered, which only a false mark brings about.
      const isLastingTie =
        waitedMs > KEY_PATIENCE_MS && grants.some(({ watched }) => watched && isMarkedFirst(watched.record));
      if (first && (isDecided || isLastingTie || wanted === 'all' || call.serverName !== undefined)) {
        const result = await act([first, ...others], false);
        if (result) return result;
        hasActed = true;
      } else if (first) {
        if (waitedMs > KEY_PATIENCE_MS) throw UNDECIDED;
        await state.pause(RECHECK_MS);
      } else if (waitedMs < KEY_PATIENCE_MS) {
        state.heldUpBy(undefined);
        if (waitedMs >= SILENCE_MS) this.store.reconnect();
        await state.pause((waitedMs < SILENCE_MS ? SILENCE_MS : KEY_PATIENCE_MS) - waitedMs);
      } else if (watch.isCurrent && !watch.progress.isWrongSince(begun + SILENCE_MS, state.wake)) return undefined;
      else {
        state.heldUpBy(KEY_UNCHECKED);
        await state.pause();
      }
    }
    return undefined;
  }

  /** The winner first. */
  private standing({ keys }: ServerWatch, key: string) {
    const shown = keys.grantsOf(key).flatMap((watched): Found[] => {
      const entry = this.inventory.get(watched.serverId);
      return entry ? [{ entry, origin: watched.origin, serial: watched.record.serial, watched }] : [];
    });
    const all = shown.filter(this.stands.bind(this));
    const winner = all.find(({ watched }) => watched === keys.winnerOf(key));
    return { grants: [...new Set(winner ? [winner, ...all] : all)], isDecided: winner !== undefined };
  }
}
