import { invalid, unavailable, UsherError } from '../../allocation/errors.js';
import { idOf, LAST_ALLOCATED, merged, type GameServer } from '../../allocation/game-server.js';
import { grant, ledgerHolding, type Granted, type KeyClaim } from '../../allocation/grants.js';
import { annotationBytes, MAX_ANNOTATION_BYTES } from '../../allocation/labels.js';
import { encodeLedger, LEDGER_ANNOTATION, MAX_LEDGER_BYTES } from '../../allocation/ledger-format.js';
import type { AllocationRequest } from '../../allocation/request.js';
import type { Entry } from '../../inventory/catalog.js';
import { noCapacity } from '../../inventory/explain.js';
import type { Listing } from '../../inventory/listing.js';
import type { Change, ChangeResult } from '../write/change.js';
import type { WriteScheduler } from '../write/write-scheduler.js';
import type { ServerWatch } from '../server-watch.js';
import type { Lanes } from './lanes.js';
import type { CallState } from '../call-state.js';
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

export const staleError = (watch: ServerWatch): UsherError =>
  unavailable(
    watch.failure ? `cannot watch GameServers: ${watch.failure.cause}` : 'GameServers are still being loaded',
  );

/** How a change that a caller waits for follows that caller. */
export const onBehalfOf = (state: CallState): Pick<Change, 'isWanted' | 'delayed'> => ({
  isWanted: () => state.isLive(),
  delayed(error, until) {
    if (until >= state.expiresAt) state.fail(error);
    else state.setback = error;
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
export class Chooser {
  private readonly room: WaitingRoom;
  private claims = 0;

  constructor(
    private readonly writes: WriteScheduler,
    private readonly lanes: Lanes,
    private readonly random: () => number,
  ) {
    const room = (this.room = new WaitingRoom(writes));
    writes.inventory.onOffer = (listing) => {
      room.offer(listing);
    };
    writes.onProgress = (queue) => {
      room.queueProgressed(queue);
    };
  }

  /** One round. Undefined means that nothing was granted, and that the call should be looked at again. */
  async place(state: CallState, watch: ServerWatch, keyed?: KeyedPlacing): Round {
    if (state.retries === 0) this.room.serve();
    let round = this.claim(state, keyed);
    if (round) return round;

    const { namespace, queries } = state;
    if (state.refusedOn.size > 0 && state.setback) throw state.setback;
    const blocker = this.writes.withholding(namespace, queries);
    if (performance.now() >= state.waitsUntil) {
      if (state.dismissal) throw state.dismissal;
      if (!watch.isCurrent) throw staleError(watch);
      if (blocker?.trouble) throw blocker.trouble;
      if (!blocker) throw noCapacity(namespace, queries, this.writes.inventory.explain(namespace, queries));
    }
    await this.room.wait(state, blocker, () => {
      if (keyed?.isNeeded() === false) return true;
      round = this.claim(state, keyed);
      // The call takes over the round a moment later; until then a rejection must not count as unhandled.
      round?.catch(() => undefined);
      return round !== undefined;
    });
    return round;
  }

  /** Nothing is awaited between the choice and the claim. Undefined if nothing matches. */
  private claim(state: CallState, keyed: KeyedPlacing | undefined): Round | undefined {
    const { inventory } = this.writes;
    const { request } = state.call;
    const accept = state.refusedOn.size > 0 ? ({ server }: Listing) => !state.refusedOn.has(server.name) : undefined;
    for (const query of state.queries) {
      const found = inventory.find(request.namespace, query, { random: this.random, accept });
      const chosen = found && this.lanes.choose(found, request.scheduling === 'Packed', this.claims);
      const entry = chosen && inventory.get(idOf(chosen.server));
      if (!entry) continue;
      return this.write(state, entry, {
        ...onBehalfOf(state),
        metadata: request.metadata,
        alone: state.writesAlone,
        apply: (server, write) =>
          inventory.offers({ ...entry.listing, server }, query)
            ? grant(server, request, write, keyed?.claim)
            : undefined,
      });
    }
    return undefined;
  }

  private async write(state: CallState, entry: Entry, change: Change<Granted>): Round {
    checkAnnotationRoom(entry.listing.server, state.call.request);
    this.claims++;
    const result = await this.writes.submit(entry, change);
    this.claims--;
    return this.conclude(state, entry, result);
  }

  private conclude(state: CallState, entry: Entry, result: ChangeResult<Granted>): Placement | undefined {
    if (result.kind === 'written') {
      state.setback = undefined;
      // After a gap in the watch, the write can turn up on a server whose match is already over.
      const hasEnded = entry.observed.ledger && !ledgerHolding(entry.observed, result.applied.hold);
      return hasEnded ? undefined : { ...result.applied, entry, version: result.version };
    }
    state.retries++;
    if (result.kind !== 'failed') {
      if (state.isLive()) this.lanes.lostRace();
      if (state.refusedOn.size === 0) state.setback = STILL_LOSING;
    } else if (result.error.code !== 'INVALID_ARGUMENT') throw result.error;
    else if (result.shared) state.writesAlone = true;
    else if (state.refusedOn.add(entry.observed.name).size >= SERVERS_TRIED_AFTER_REFUSAL) throw result.error;
    else state.setback = result.error;
    return undefined;
  }
}
