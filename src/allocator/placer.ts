import { invalid, unavailable, UsherError } from '../allocation/errors.js';
import { idOf, LAST_ALLOCATED, merged, type GameServer } from '../allocation/game-server.js';
import { grant, ledgerHolding, type Granted, type KeyClaim } from '../allocation/grants.js';
import { annotationBytes, MAX_ANNOTATION_BYTES } from '../allocation/labels.js';
import { encodeLedger, LEDGER_ANNOTATION, MAX_LEDGER_BYTES } from '../allocation/ledger-format.js';
import type { AllocationRequest } from '../allocation/request.js';
import type { Entry } from '../inventory/catalog.js';
import { noCapacity } from '../inventory/explain.js';
import type { Listing } from '../inventory/listing.js';
import type { Change, ChangeResult } from './change.js';
import type { Desks } from './desks.js';
import type { Feed } from './feed.js';
import type { Lanes } from './lanes.js';
import type { Ticket } from './ticket.js';
import { WaitingRoom } from './waiting-room.js';

/** One broken server at the head of the order must not fail every call. */
const SERVERS_TRIED_AFTER_REFUSAL = 3;
/** Room for last-allocated, and for the ledger to take in one more grant. */
const BOOKKEEPING_BYTES = 768;

const STILL_LOSING = new UsherError('ABORTED', 'other writers kept changing the chosen servers until the deadline');

export interface Placement extends Granted {
  readonly entry: Entry;
  readonly version: string;
  /** The grant was made for an earlier call with the same key. */
  readonly isRepeat?: boolean;
}

export interface KeyedPlacing {
  readonly claim: KeyClaim;
  /** False once the key has a grant, or keyed writes are on hold. */
  isNeeded(): boolean;
}

type Round = Promise<Placement | undefined>;

export const staleError = (feed: Feed): UsherError =>
  unavailable(feed.failure ? `cannot watch GameServers: ${feed.failure.cause}` : 'GameServers are still being loaded');

/** How a change that a caller waits for follows that caller. */
export const onBehalfOf = (ticket: Ticket): Pick<Change, 'isWanted' | 'delayed'> => ({
  isWanted: () => ticket.isLive(),
  delayed(error, until) {
    if (until >= ticket.expiresAt) ticket.fail(error);
    else ticket.setback = error;
  },
});

export function checkAnnotationRoom(server: GameServer, request: AllocationRequest): void {
  const annotations = merged(server.annotations, request.metadata.annotations);
  const bytes = annotationBytes(annotations) + BOOKKEEPING_BYTES;
  if (bytes + MAX_LEDGER_BYTES <= MAX_ANNOTATION_BYTES) return;
  if (bytes + (server.ledger ? Buffer.byteLength(encodeLedger(server.ledger)) : 0) <= MAX_ANNOTATION_BYTES) return;
  throw invalid(
    `${request.metadataField}.annotations`,
    `with those of ${server.name}, ${LAST_ALLOCATED} and ${LEDGER_ANNOTATION}, they exceed the limit of 256 KiB`,
  );
}

/** Chooses a server for a call and has the grant written. */
export class Placer {
  private readonly room: WaitingRoom;
  private claims = 0;

  constructor(
    private readonly desks: Desks,
    private readonly lanes: Lanes,
    private readonly random: () => number,
  ) {
    const room = (this.room = new WaitingRoom(desks));
    desks.inventory.onOffer = (listing) => {
      room.offer(listing);
    };
    desks.onProgress = (desk) => {
      room.deskProgressed(desk);
    };
  }

  /** One round. Undefined means that nothing was granted, and that the call should be looked at again. */
  async place(ticket: Ticket, feed: Feed, keyed?: KeyedPlacing): Round {
    if (ticket.retries === 0) this.room.serve();
    let round = this.claim(ticket, keyed);
    if (round) return round;

    const { namespace, queries } = ticket;
    if (ticket.refusedOn.size > 0 && ticket.setback) throw ticket.setback;
    const blocker = this.desks.withholding(namespace, queries);
    if (performance.now() >= ticket.waitsUntil) {
      if (ticket.dismissal) throw ticket.dismissal;
      if (!feed.isCurrent) throw staleError(feed);
      if (blocker?.trouble) throw blocker.trouble;
      if (!blocker) throw noCapacity(namespace, queries, this.desks.inventory.explain(namespace, queries));
    }
    await this.room.wait(ticket, blocker, () => {
      if (keyed?.isNeeded() === false) return true;
      round = this.claim(ticket, keyed);
      // The call takes over the round a moment later; until then a rejection must not count as unhandled.
      round?.catch(() => undefined);
      return round !== undefined;
    });
    return round;
  }

  /** Nothing is awaited between the choice and the claim. Undefined if nothing matches. */
  private claim(ticket: Ticket, keyed: KeyedPlacing | undefined): Round | undefined {
    const { inventory } = this.desks;
    const { request } = ticket.call;
    const accept = ticket.refusedOn.size > 0 ? ({ server }: Listing) => !ticket.refusedOn.has(server.name) : undefined;
    for (const query of ticket.queries) {
      const found = inventory.find(request.namespace, query, { random: this.random, accept });
      const chosen = found && this.lanes.choose(found, request.scheduling === 'Packed', this.claims);
      const entry = chosen && inventory.get(idOf(chosen.server));
      if (!entry) continue;
      return this.write(ticket, entry, {
        ...onBehalfOf(ticket),
        metadata: request.metadata,
        alone: ticket.writesAlone,
        apply: (server, write) =>
          inventory.offers({ ...entry.listing, server }, query)
            ? grant(server, request, write, keyed?.claim)
            : undefined,
      });
    }
    return undefined;
  }

  private async write(ticket: Ticket, entry: Entry, change: Change<Granted>): Round {
    checkAnnotationRoom(entry.listing.server, ticket.call.request);
    this.claims++;
    const result = await this.desks.submit(entry, change);
    this.claims--;
    return this.conclude(ticket, entry, result);
  }

  private conclude(ticket: Ticket, entry: Entry, result: ChangeResult<Granted>): Placement | undefined {
    if (result.kind === 'written') {
      ticket.setback = undefined;
      // After a gap in the watch, the write can turn up on a server whose match is already over.
      const hasEnded = entry.observed.ledger && !ledgerHolding(entry.observed, result.applied.hold);
      return hasEnded ? undefined : { ...result.applied, entry, version: result.version };
    }
    ticket.retries++;
    if (result.kind !== 'failed') {
      if (ticket.isLive()) this.lanes.lostRace();
      if (ticket.refusedOn.size === 0) ticket.setback = STILL_LOSING;
    } else if (result.error.code !== 'INVALID_ARGUMENT') throw result.error;
    else if (result.shared) ticket.writesAlone = true;
    else if (ticket.refusedOn.add(entry.observed.name).size >= SERVERS_TRIED_AFTER_REFUSAL) throw result.error;
    else ticket.setback = result.error;
    return undefined;
  }
}
