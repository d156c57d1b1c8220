import { unavailable } from '../../protocol/errors.js';
import { pin, recordOf } from '../../ledger/grants.js';
import { hashKey, hashRequest } from '../../ledger/hash.js';
import { holderFor } from '../../ledger/holders.js';
import { idOf } from '../../model/game-server.js';
import type { CallState } from '../call-state.js';
import { hasEnded, type Chooser, type Job, type StoredGrant } from '../choose/chooser.js';
import type { GiveBacks } from '../grants/give-backs.js';
import type { Inventory } from '../inventory/inventory.js';
import type { Writes } from '../write/writes.js';
import { holdOn, keyOf, RECHECK_MS, type WatchedGrant } from './key-index.js';
import { LOOKING, step, type KeyFacts } from './key-state.js';
import { otherRequest } from './other-request.js';

export const KEY_UNCHECKED = unavailable('the watch of GameServers is late, so the idempotency-key cannot be checked');

/** A key that was found to be free is read again after this, if the watch has still not shown it. */
const READ_AGAIN_MS = 1000;

interface KeyedCallsParts {
  readonly inventory: Inventory;
  readonly writes: Writes;
  readonly chooser: Chooser;
  readonly giveBacks: GiveBacks;
  readonly replica: string;
}

/** One copy of a keyed call. */
interface Copy extends Job {
  readonly key: string;
  readonly keyHash: string;
  readonly requestHash: string;
  readonly isFirst: boolean;
  /** Once it has begun a write, it keeps its turn to the end. */
  hasWritten: boolean;
  own: StoredGrant | undefined;
  /** The holder of the grant that the watch last showed arriving first. A busy server may forget it a moment later. */
  firstHolder: string | undefined;
}

function stateOfWatch({ watch, state }: Copy): KeyFacts['watch'] {
  if (watch.failure) return { failing: watch.staleError };
  if (!watch.isCurrent) return 'listing';
  return watch.progress.isTooLateFor(state.remainingMs) ? 'late' : 'current';
}

function stateOfKey({ watch: { keys }, key, requestHash }: Copy, unseen: ReadonlySet<string>): KeyFacts['winner'] {
  const winner = keys.winnerOf(key);
  if (winner) return winner.record.requestHash === requestHash ? 'sameRequest' : 'otherRequest';
  return keys.grantsOf(key).length > 0 ? 'tied' : unseen.has(key) ? 'unseen' : 'none';
}

/**
 * Gives each idempotency key one grant. The earliest grant that still exists wins. Its owner answers once the watch
 * has shown it arriving first, or at once if it is marked as the first. Anyone else must add themselves to its holders.
 */
export class KeyedCalls {
  /** Copies of one call take turns here, so that only copies on different replicas can race. */
  private readonly copies = new Map<string, Copy[]>();
  /** Keys whose first call was answered ahead of the watch. */
  private readonly unseen = new Set<string>();
  private holders = 0;

  constructor(private readonly parts: KeyedCallsParts) {}

  arrived({ key, cameFirst, record }: WatchedGrant): void {
    const [copy] = this.copies.get(key) ?? [];
    if (copy && cameFirst) [copy.firstHolder] = record.holders;
    copy?.state.wake();
  }

  left({ key }: WatchedGrant): void {
    this.copies.get(key)?.[0]?.state.wake();
  }

  /** Whether this replica is writing a grant for the key, or has answered one that the watch has yet to show. */
  isAheadOfWatch(key: string): boolean {
    return this.unseen.has(key) || (this.copies.get(key) ?? []).some((copy) => copy.hasWritten && copy.state.isLive());
  }

  /** Hands `answer` the key's grant, unless the call ends first. */
  async serve(job: Job, idempotencyKey: string, answer: (stored: StoredGrant) => void): Promise<void> {
    const { state, attempts, watch } = job;
    const keyHash = hashKey(idempotencyKey);
    const key = keyOf(state.namespace, keyHash);
    const { request, options } = state.call;
    const requestHash = hashRequest(request, options);
    const copy: Copy = {
      state,
      attempts,
      watch,
      key,
      keyHash,
      requestHash,
      // A call that waits for its game gains nothing by the mark.
      isFirst: options.isFirst === true && !options.replyWhen,
      hasWritten: false,
      own: undefined,
      firstHolder: undefined,
    };
    const copies = this.copies.get(key) ?? [];
    this.copies.set(key, copies);
    // One that only waits for a match must not keep another past the end of that one's wait.
    const place = copies.findLastIndex((other) => other.hasWritten || !other.state.waitsLongerThan(state)) + 1;
    copies.splice(place, 0, copy);
    try {
      const stored = await this.obtain(copy, () => copies[0] === copy);
      if (stored && copy.isFirst) this.untilSeen(copy, stored.version);
      if (stored) answer(stored);
    } finally {
      this.dropOwn(copy);
      copies.splice(copies.indexOf(copy), 1);
      if (copies[0]) copies[0].state.wake();
      else this.copies.delete(key);
    }
  }

  /** Keeps later copies on this replica from taking a second server meanwhile. */
  private untilSeen({ key, watch: { progress } }: Copy, version: string): void {
    if (progress.hasReached(version)) return;
    this.unseen.add(key);
    progress.expect(version, () => {
      this.unseen.delete(key);
      this.copies.get(key)?.[0]?.state.wake();
    });
  }

  private async obtain(copy: Copy, hasTurn: () => boolean): Promise<StoredGrant | undefined> {
    const { state, watch, keyHash, requestHash, isFirst } = copy;
    const { client, options } = state.call;
    for (let keyState = LOOKING, effect; state.isLive();) {
      if (!hasTurn()) {
        await state.pause();
        continue;
      }
      ({ state: keyState, effect } = step(keyState, this.factsFor(copy)));
      if (effect.type === 'answer') break;
      state.awaitsWatch = effect.type === 'grant' && !isFirst;
      switch (effect.type) {
        case 'refuse':
          throw effect.error;
        case 'refuseIfHeld':
          await this.refuseIfHeld(copy);
          break;
        case 'dropOwn':
          this.dropOwn(copy);
          break;
        case 'grant':
          copy.own = await this.parts.chooser.chooseAndStore(copy, {
            claim: { keyHash, requestHash, holder: this.newHolder(state), isFirst, client, options },
            isNeeded: () => hasTurn() && step(LOOKING, this.factsFor(copy)).effect.type === 'grant',
            claimed: () => (copy.hasWritten = true),
          });
          break;
        case 'pin': {
          copy.hasWritten = true;
          const stored = await this.pin(copy);
          if (stored) return stored;
          break;
        }
        case 'wait':
          if (keyState.name === 'awaitingWatch' && copy.own) watch.progress.expect(copy.own.version, state.wake);
          else watch.progress.onCatchingUp(state.wake);
          state.heldUpBy(KEY_UNCHECKED);
          await state.pause(effect.ms);
      }
    }
    // If the caller has left, this is given back like any other grant that was never answered.
    const { own } = copy;
    copy.own = undefined;
    return own;
  }

  private factsFor(copy: Copy): KeyFacts {
    return {
      now: performance.now(),
      isFirst: copy.isFirst,
      watch: stateOfWatch(copy),
      winner: stateOfKey(copy, this.unseen),
      own: this.fateOfOwn(copy),
    };
  }

  private fateOfOwn({ own, watch, firstHolder }: Copy): KeyFacts['own'] {
    if (!own) return 'none';
    if (own.epoch !== watch.epoch) return 'passed';
    if (hasEnded(own) || this.parts.inventory.get(idOf(own.server)) !== own.entry) return 'ended';
    if (!own.isRecorded) return 'unrecorded';
    if (firstHolder === own.hold.holder) return 'first';
    return watch.progress.hasReached(own.version) ? 'passed' : 'unseen';
  }

  private dropOwn(copy: Copy): void {
    if (copy.own) void this.parts.giveBacks.startFor(copy.own, copy.watch);
    copy.own = undefined;
  }

  /** Returns once the key is worth another look. */
  private async refuseIfHeld({ state, watch, key }: Copy): Promise<void> {
    const winner = watch.keys.winnerOf(key);
    const entry = winner && this.parts.inventory.get(winner.serverId);
    const read = entry && (await watch.refresh(entry));
    if (!winner || watch.keys.winnerOf(key) !== winner) return;
    if (read?.kind === 'failed') throw KEY_UNCHECKED;
    const id = { origin: winner.origin, serial: winner.record.serial };
    if (entry && read?.kind === 'found' && recordOf(entry.observed, id)) throw otherRequest(state.call, winner.record);
    state.heldUpBy(KEY_UNCHECKED);
    await state.pause(READ_AGAIN_MS);
  }

  private async pin({ state, watch, key }: Copy): Promise<StoredGrant | undefined> {
    const winner = watch.keys.winnerOf(key);
    const entry = winner && this.parts.inventory.get(winner.serverId);
    const { epoch } = watch;
    const hold = winner && holdOn(winner, this.newHolder(state));
    const result = await this.parts.writes.submit(entry, {
      urgency: 'opens',
      requester: state,
      apply(before) {
        const server =
          hold && watch.epoch === epoch ? pin(before, hold, state.call.options.replyWhen !== undefined) : undefined;
        return server && { server };
      },
    });
    if (result.kind === 'failed') throw result.error;
    if (result.kind === 'written' && entry && hold) {
      return { ...result, ...result.applied, hold, skipped: [], entry, epoch: watch.epoch, isRepeat: true };
    }
    // The grant is on its way out, and the watch has yet to show that.
    if (result.kind === 'void') await state.pause(RECHECK_MS);
    return undefined;
  }

  private newHolder({ call }: CallState): string {
    return holderFor(`${this.parts.replica.slice(-6)}${(++this.holders).toString(36)}`, call.options);
  }
}
