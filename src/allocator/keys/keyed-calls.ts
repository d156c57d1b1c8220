import { invalid, unavailable } from '../../allocation/errors.js';
import { idOf } from '../../allocation/game-server.js';
import { pin, type KeyClaim } from '../../allocation/grants.js';
import { hashCallId, hashKey, hashRequest } from '../../allocation/hash.js';
import type { WriteScheduler } from '../write/write-scheduler.js';
import type { ServerWatch } from '../server-watch.js';
import type { GiveBacks } from '../grants/give-backs.js';
import { holdOn, keyOf, type Sighting } from './key-index.js';
import { onBehalfOf, staleError, type Placement, type Chooser } from '../choose/chooser.js';
import type { CallState } from '../call-state.js';

/** How long a duplicate's owner has to give it back, before others do it in case that owner died. */
const OWNER_GOES_FIRST_MS = 2000;
const MOST_GRANTS = 3;
const RECHECK_MS = 50;
const UNDECIDED_FOR_MS = 3000;

const WATCH_IS_LATE = unavailable('the watch of GameServers is late, so the idempotency-key cannot be checked');
const NOT_SHOWN = unavailable('the grant was stored, but the watch of GameServers does not show it');
const UNDECIDED = unavailable('the idempotency-key has two grants, and which came first is not known yet');

export type Withdrawal = 'NOT_FOUND' | 'GIVEN_BACK' | 'REFUSED';

/**
 * Gives each idempotency key one grant. The earliest grant that still exists wins. Its owner answers once the watch
 * has shown it arriving first; anyone else must add themselves to its holders first. See docs/ledger.md.
 */
export class KeyedCalls {
  /** Copies of one call take turns here, so that only copies on different replicas can race. */
  private readonly turns = new Map<string, CallState[]>();
  private holders = 0;

  constructor(
    private readonly writes: WriteScheduler,
    private readonly chooser: Chooser,
    private readonly giveBacks: GiveBacks,
    private readonly setup: { replica: string; random: () => number },
  ) {}

  follow({ keys }: ServerWatch): void {
    keys.onChange = (key) => this.turns.get(key)?.[0]?.wake();
    keys.onDuplicate = (duplicate) => {
      const [owner = ''] = duplicate.record.holders;
      const isDue = () => keys.grantsOf(duplicate.key).includes(duplicate) && duplicate.record.holders.includes(owner);
      const delayMs = OWNER_GOES_FIRST_MS * (1 + this.setup.random());
      void this.giveBacks.start(duplicate.serverId, holdOn(duplicate, owner), delayMs, isDue);
    };
  }

  /** Hands `answer` the key's grant, unless the call ends first. */
  async serve(state: CallState, watch: ServerWatch, idempotencyKey: string, answer: (placement: Placement) => void) {
    const keyHash = hashKey(idempotencyKey);
    const key = keyOf(state.namespace, keyHash);
    const copies = this.turns.get(key) ?? [];
    this.turns.set(key, copies);
    copies.push(state);
    try {
      while (copies[0] !== state && state.isLive()) await state.pause();
      const placement = await this.obtain(state, watch, key, keyHash);
      if (placement) answer(placement);
    } finally {
      copies.splice(copies.indexOf(state), 1);
      if (copies[0]) copies[0].wake();
      else this.turns.delete(key);
    }
  }

  has(watch: ServerWatch, namespace: string, idempotencyKey: string): boolean {
    return watch.keys.grantsOf(keyOf(namespace, hashKey(idempotencyKey))).length > 0;
  }

  /** Lets go of every hold that one forwarded call has on the key's grants. */
  async withdraw(watch: ServerWatch, namespace: string, idempotencyKey: string, callId: string): Promise<Withdrawal> {
    const isTheirs = (holder: string) => holder.startsWith(hashCallId(callId));
    const grants = watch.keys.grantsOf(keyOf(namespace, hashKey(idempotencyKey)));
    const isShared = grants.some(({ record }) => !record.holders.every(isTheirs));
    await Promise.all(
      grants.flatMap((each) =>
        each.record.holders.filter(isTheirs).map((holder) => this.giveBacks.start(each.serverId, holdOn(each, holder))),
      ),
    );
    return grants.length === 0 ? 'NOT_FOUND' : isShared ? 'REFUSED' : 'GIVEN_BACK';
  }

  private async obtain(
    state: CallState,
    watch: ServerWatch,
    key: string,
    keyHash: string,
  ): Promise<Placement | undefined> {
    const requestHash = hashRequest(state.call.request, state.call.options);
    const isNeeded = () => watch.isCurrent && !watch.isLagging && watch.keys.grantsOf(key).length === 0;
    let own: Placement | undefined;
    let grants = 0;
    let undecidedSince: number | undefined;
    const dropOwn = () => {
      if (own) void this.giveBacks.start(idOf(own.server), own.hold);
      own = undefined;
    };

    try {
      while (state.isLive()) {
        if (watch.failure) throw staleError(watch);
        const winner = watch.isCurrent ? watch.keys.winnerOf(key) : undefined;
        if (isNeeded()) {
          // Whatever hid one grant would hide the next, and the call would work through the whole fleet.
          if (own || grants === MOST_GRANTS) throw NOT_SHOWN;
          const claim: KeyClaim = { keyHash, requestHash, holder: this.newHolder(state) };
          own = await this.chooser.place(state, watch, { claim, isNeeded });
          if (own) grants++;
          // Without a ledger there is no key to wait for.
          if (own && (!own.entry.observed.ledger || (await this.cameFirst(own, state, watch, key)))) {
            const placement = own;
            own = undefined;
            return placement;
          }
        } else if (winner) {
          if (winner.record.requestHash !== requestHash) {
            throw invalid('idempotency-key', 'was already used for a different request');
          }
          const placement = await this.pin(winner, state);
          if (placement) return placement;
        } else if (watch.isCurrent && watch.keys.grantsOf(key).length > 0) {
          // Two grants turned up in one list. An owner that has not answered settles it by stepping back.
          dropOwn();
          if (performance.now() - (undecidedSince ??= performance.now()) > UNDECIDED_FOR_MS) throw UNDECIDED;
          await state.pause(RECHECK_MS);
        } else {
          state.setback = WATCH_IS_LATE;
          await state.pause();
        }
      }
      return undefined;
    } finally {
      dropOwn();
    }
  }

  /** Also true if the caller has left: the grant is then given back like any other that was never answered. */
  private async cameFirst(own: Placement, state: CallState, watch: ServerWatch, key: string): Promise<boolean> {
    if (!watch.hasReached(own.version)) watch.expect(own.version, state.wake);
    while (!watch.hasReached(own.version)) {
      if (!state.isLive()) return true;
      state.setback = WATCH_IS_LATE;
      await state.pause();
    }
    const { origin, serial } = own.hold;
    return watch.keys
      .grantsOf(key)
      .some((each) => each.cameFirst && each.origin === origin && each.record.serial === serial);
  }

  private async pin(winner: Sighting, state: CallState): Promise<Placement | undefined> {
    const entry = this.writes.inventory.get(winner.serverId);
    const hold = holdOn(winner, this.newHolder(state));
    const result = await this.writes.submit(entry, {
      ...onBehalfOf(state),
      apply(before) {
        const server = pin(before, hold);
        return server && { server };
      },
    });
    if (result.kind === 'failed') throw result.error;
    if (result.kind === 'written' && entry) {
      return { server: result.applied.server, hold, skipped: [], entry, version: result.version, isRepeat: true };
    }
    // The grant is on its way out, and the watch has yet to show that.
    if (result.kind === 'void') await state.pause(RECHECK_MS);
    return undefined;
  }

  private newHolder({ call }: CallState): string {
    const { callId } = call.options;
    return `${callId ? hashCallId(callId) : ''}${this.setup.replica.slice(-6)}${(++this.holders).toString(36)}`;
  }
}
