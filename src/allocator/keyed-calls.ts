import { invalid, unavailable } from '../allocation/errors.js';
import { idOf } from '../allocation/game-server.js';
import { pin, type KeyClaim } from '../allocation/grants.js';
import { hashCallId, hashKey, hashRequest } from '../allocation/hash.js';
import type { Desks } from './desks.js';
import type { Feed } from './feed.js';
import type { GiveBacks } from './give-backs.js';
import { holdOn, keyOf, type Sighting } from './key-index.js';
import { onBehalfOf, staleError, type Placement, type Placer } from './placer.js';
import type { Ticket } from './ticket.js';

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
  private readonly turns = new Map<string, Ticket[]>();
  private holders = 0;

  constructor(
    private readonly desks: Desks,
    private readonly placer: Placer,
    private readonly giveBacks: GiveBacks,
    private readonly setup: { replica: string; random: () => number },
  ) {}

  follow({ keys }: Feed): void {
    keys.onChange = (key) => this.turns.get(key)?.[0]?.wake();
    keys.onDuplicate = (duplicate) => {
      const [owner = ''] = duplicate.record.holders;
      const isDue = () => keys.grantsOf(duplicate.key).includes(duplicate) && duplicate.record.holders.includes(owner);
      const delayMs = OWNER_GOES_FIRST_MS * (1 + this.setup.random());
      void this.giveBacks.start(duplicate.serverId, holdOn(duplicate, owner), delayMs, isDue);
    };
  }

  /** Hands `answer` the key's grant, unless the call ends first. */
  async serve(ticket: Ticket, feed: Feed, idempotencyKey: string, answer: (placement: Placement) => void) {
    const keyHash = hashKey(idempotencyKey);
    const key = keyOf(ticket.namespace, keyHash);
    const copies = this.turns.get(key) ?? [];
    this.turns.set(key, copies);
    copies.push(ticket);
    try {
      while (copies[0] !== ticket && ticket.isLive()) await ticket.pause();
      const placement = await this.obtain(ticket, feed, key, keyHash);
      if (placement) answer(placement);
    } finally {
      copies.splice(copies.indexOf(ticket), 1);
      if (copies[0]) copies[0].wake();
      else this.turns.delete(key);
    }
  }

  has(feed: Feed, namespace: string, idempotencyKey: string): boolean {
    return feed.keys.grantsOf(keyOf(namespace, hashKey(idempotencyKey))).length > 0;
  }

  /** Lets go of every hold that one forwarded call has on the key's grants. */
  async withdraw(feed: Feed, namespace: string, idempotencyKey: string, callId: string): Promise<Withdrawal> {
    const isTheirs = (holder: string) => holder.startsWith(hashCallId(callId));
    const grants = feed.keys.grantsOf(keyOf(namespace, hashKey(idempotencyKey)));
    const isShared = grants.some(({ record }) => !record.holders.every(isTheirs));
    await Promise.all(
      grants.flatMap((each) =>
        each.record.holders.filter(isTheirs).map((holder) => this.giveBacks.start(each.serverId, holdOn(each, holder))),
      ),
    );
    return grants.length === 0 ? 'NOT_FOUND' : isShared ? 'REFUSED' : 'GIVEN_BACK';
  }

  private async obtain(ticket: Ticket, feed: Feed, key: string, keyHash: string): Promise<Placement | undefined> {
    const requestHash = hashRequest(ticket.call.request, ticket.call.options);
    const isNeeded = () => feed.isCurrent && !feed.isLagging && feed.keys.grantsOf(key).length === 0;
    let own: Placement | undefined;
    let grants = 0;
    let undecidedSince: number | undefined;
    const dropOwn = () => {
      if (own) void this.giveBacks.start(idOf(own.server), own.hold);
      own = undefined;
    };

    try {
      while (ticket.isLive()) {
        if (feed.failure) throw staleError(feed);
        const winner = feed.isCurrent ? feed.keys.winnerOf(key) : undefined;
        if (isNeeded()) {
          // Whatever hid one grant would hide the next, and the call would work through the whole fleet.
          if (own || grants === MOST_GRANTS) throw NOT_SHOWN;
          const claim: KeyClaim = { keyHash, requestHash, holder: this.newHolder(ticket) };
          own = await this.placer.place(ticket, feed, { claim, isNeeded });
          if (own) grants++;
          // Without a ledger there is no key to wait for.
          if (own && (!own.entry.observed.ledger || (await this.cameFirst(own, ticket, feed, key)))) {
            const placement = own;
            own = undefined;
            return placement;
          }
        } else if (winner) {
          if (winner.record.requestHash !== requestHash) {
            throw invalid('idempotency-key', 'was already used for a different request');
          }
          const placement = await this.pin(winner, ticket);
          if (placement) return placement;
        } else if (feed.isCurrent && feed.keys.grantsOf(key).length > 0) {
          // Two grants turned up in one list. An owner that has not answered settles it by stepping back.
          dropOwn();
          if (performance.now() - (undecidedSince ??= performance.now()) > UNDECIDED_FOR_MS) throw UNDECIDED;
          await ticket.pause(RECHECK_MS);
        } else {
          ticket.setback = WATCH_IS_LATE;
          await ticket.pause();
        }
      }
      return undefined;
    } finally {
      dropOwn();
    }
  }

  /** Also true if the caller has left: the grant is then given back like any other that was never answered. */
  private async cameFirst(own: Placement, ticket: Ticket, feed: Feed, key: string): Promise<boolean> {
    if (!feed.hasReached(own.version)) feed.expect(own.version, ticket.wake);
    while (!feed.hasReached(own.version)) {
      if (!ticket.isLive()) return true;
      ticket.setback = WATCH_IS_LATE;
      await ticket.pause();
    }
    const { origin, serial } = own.hold;
    return feed.keys
      .grantsOf(key)
      .some((each) => each.cameFirst && each.origin === origin && each.record.serial === serial);
  }

  private async pin(winner: Sighting, ticket: Ticket): Promise<Placement | undefined> {
    const entry = this.desks.inventory.get(winner.serverId);
    const hold = holdOn(winner, this.newHolder(ticket));
    const result = await this.desks.submit(entry, {
      ...onBehalfOf(ticket),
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
    if (result.kind === 'void') await ticket.pause(RECHECK_MS);
    return undefined;
  }

  private newHolder({ call }: Ticket): string {
    const { callId } = call.options;
    return `${callId ? hashCallId(callId) : ''}${this.setup.replica.slice(-6)}${(++this.holders).toString(36)}`;
  }
}
