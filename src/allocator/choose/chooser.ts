import { UsherError } from '../../protocol/errors.js';
import { annotationOverflow } from '../../ledger/annotation-room.js';
import { grant, ledgerHolding, type Granted, type KeyClaim } from '../../ledger/grants.js';
import { idOf } from '../../model/game-server.js';
import type { CallState } from '../call-state.js';
import type { Inventory } from '../inventory/inventory.js';
import type { Entry, Listing } from '../inventory/listing.js';
import type { Query } from '../inventory/query.js';
import type { Found } from '../inventory/view.js';
import { WATCH_IS_LATE, type ServerWatch } from '../watch/server-watch.js';
import type { Contention } from '../write/contention.js';
import type { Writes } from '../write/writes.js';
import type { Attempts } from './attempts.js';
import type { Lanes } from './lanes.js';
import { SearchTurns } from './search-turns.js';
import type { WaitingRoom } from './waiting-room.js';

const STILL_LOSING = new UsherError('ABORTED', 'other writers kept changing the chosen servers until the deadline');

/** One call, and the parts of the allocator that are about its namespace or about it alone. */
export interface Job {
  readonly state: CallState;
  readonly attempts: Attempts;
  readonly watch: ServerWatch;
}

/** A stored grant. */
export interface StoredGrant extends Granted {
  readonly entry: Entry;
  readonly version: string;
  /** The watch's epoch when it was stored. */
  readonly epoch: number;
  /** False if the ledger was not stored with it. */
  readonly isRecorded: boolean;
  /** The grant was made for an earlier call with the same key. */
  readonly isRepeat?: boolean;
}

export interface KeyedChoice {
  readonly claim: KeyClaim;
  /** False once the key has a grant, or keyed writes are on hold. */
  isNeeded(): boolean;
  claimed(): void;
}

interface ChooserParts {
  readonly inventory: Inventory;
  readonly writes: Writes;
  readonly room: WaitingRoom;
  readonly lanes: Lanes;
  readonly contention: Contention;
  readonly random: () => number;
  readonly isBehind: (watch: ServerWatch) => boolean;
}

type Round = Promise<StoredGrant | undefined>;
type Filter = ((listing: Listing) => boolean) | undefined;

/** Whether the server's match has ended since, as it may have if the grant was first seen after a gap in the watch. */
export const hasEnded = ({ entry: { observed }, hold, isRecorded }: StoredGrant): boolean =>
  observed.state !== 'Allocated' || (isRecorded && observed.ledger !== undefined && !ledgerHolding(observed, hold));

/** Chooses a server for a call and has the grant written. */
export class Chooser {
  readonly turns = new SearchTurns();
  private claims = 0;

  constructor(private readonly parts: ChooserParts) {}

  /** One round. Undefined means that nothing was granted, and that the call should be looked at again. */
  async chooseAndStore(job: Job, keyed?: KeyedChoice): Round {
    const { state, attempts } = job;
    const { room } = this.parts;
    attempts.checkMayClaim();
    const turn = this.turns.takeFor(state.queries);
    if (turn) await turn;
    if (attempts.retries === 0) room.serve();
    if (!state.isLive() || keyed?.isNeeded() === false) return undefined;
    let round = this.claim(job, keyed);
    if (round) return round;

    await room.wait(state, this.reasonToWait(job), () => {
      if (keyed?.isNeeded() !== false) round = this.claim(job, keyed);
      // The call takes over the round a moment later; until then a rejection must not count as unhandled.
      round?.catch(() => undefined);
    });
    return round;
  }

  /** For a call without a match. Throws its answer if there is no reason. */
  private reasonToWait({ state, attempts, watch }: Job): { ms?: number; blocker?: object } {
    const { namespace, queries } = state;
    if (attempts.refusal) throw attempts.refusal;
    const ms = state.remainingWaitMs();
    if (ms > 0) return { ms };
    if (!watch.isCurrent) throw watch.staleError;

    const blocker = this.parts.writes.withholding(namespace, queries);
    if (blocker?.trouble) throw blocker.trouble;
    if (blocker) return { blocker };

    // A view that a write has shown to be wrong is no ground for "no capacity".
    const { progress } = watch;
    const { lostTo } = attempts;
    if (lostTo?.epoch === watch.epoch && !progress.hasReached(lostTo.version))
      progress.expect(lostTo.version, state.wake);
    else if (!progress.isWrongSince((attempts.unmatchedSince ??= performance.now()), state.wake)) {
      throw this.parts.inventory.noCapacity(namespace, queries);
    }
    state.heldUpBy(WATCH_IS_LATE);
    return {};
  }

  /** Nothing is awaited between the choice and the claim. Undefined if nothing matches. */
  private claim(job: Job, keyed: KeyedChoice | undefined): Round | undefined {
    const { attempts, state } = job;
    const usable: Filter = attempts.avoidsAny ? ({ server }) => attempts.mayUse(server.name) : undefined;
    let lastResort: [Query, Entry] | undefined;
    const { inventory, random } = this.parts;
    for (const { query, found } of inventory.matchesOf(state.namespace, state.queries, { random, accept: usable })) {
      const best = this.inLane(job, found);
      if (!best) continue;
      const entry = this.unlessLosing(job, query, best);
      if (entry) return this.write(job, query, entry, keyed);
      lastResort ??= [query, best];
    }
    if (!lastResort) return undefined;
    attempts.forgetLosses();
    return this.write(job, ...lastResort, keyed);
  }

  /** Other calls' losses bend only the order among one selector's matches. Its own take a call to the next selector. */
  private unlessLosing(job: Job, query: Query, best: Entry): Entry | undefined {
    const { attempts, state } = job;
    const { contention, inventory, lanes } = this.parts;
    const isSpent = attempts.keepsLosingWith(query.position);
    if (!isSpent && !contention.isHot(best) && !attempts.keepsLosingOn(best.observed.name)) return best;

    const bestThatIs = (isGood: (entry: Entry) => boolean) =>
      this.choose(job, query, ({ server }) => {
        const entry = inventory.get(idOf(server));
        return (
          entry !== undefined && attempts.mayUse(server.name) && !attempts.keepsLosingOn(server.name) && isGood(entry)
        );
      });
    if (!isSpent) return bestThatIs((entry) => !contention.isHot(entry)) ?? bestThatIs(() => true);
    // Calls that lost together, on any replica, should open one server between them, and not one each.
    const mayFollowOthers = attempts.mayTryNewlyOpened(query.position) && !state.isShortOfTime;
    return bestThatIs(
      (entry) =>
        entry.observed.state === 'Ready' ||
        lanes.wroteLast(entry.observed) ||
        (mayFollowOthers && contention.isNewlyOpened(entry)),
    );
  }

  private choose(job: Job, query: Query, accept: Filter): Entry | undefined {
    const { inventory, random } = this.parts;
    const found = inventory.find(job.state.namespace, query, { random, accept });
    return found && this.inLane(job, found);
  }

  private inLane({ state, watch }: Job, found: Found): Entry | undefined {
    const { inventory, lanes, isBehind } = this.parts;
    const chosen = lanes.choose(found, {
      claims: this.claims,
      isWatchBehind: isBehind(watch),
      request: state.call.request,
    });
    return inventory.get(idOf(chosen.server));
  }

  private async write({ state, attempts, watch }: Job, query: Query, entry: Entry, keyed?: KeyedChoice): Round {
    const { inventory, writes, lanes } = this.parts;
    const { request } = state.call;
    const overflow = annotationOverflow(entry.listing.server, request);
    if (overflow) {
      attempts.refused(entry.observed.name, overflow, false);
      return undefined;
    }
    keyed?.claimed();
    this.claims++;
    const result = await writes.submit(entry, {
      urgency: 'opens',
      requester: state,
      metadata: request.metadata,
      alone: attempts.writesAlone,
      apply: (server, write) =>
        inventory.wouldOffer(entry, server, query)
          ? grant(server, request, write, keyed?.claim, state.call.client)
          : undefined,
    });
    this.claims--;

    if (result.kind === 'written' || result.kind === 'untraceable') {
      attempts.granted();
      state.hasStored = true;
    }
    if (result.kind === 'written') {
      state.heldUpBy(undefined);
      const {
        applied: { server, hold, skipped },
        version,
        isRecorded,
      } = result;
      const stored = { server, hold, skipped, entry, version, isRecorded, epoch: watch.epoch };
      return hasEnded(stored) ? undefined : stored;
    }
    if (result.kind === 'failed') attempts.refused(entry.observed.name, result.error, result.shared);
    else {
      attempts.lostRace(entry.observed, watch.epoch, query.position);
      if (state.isLive()) lanes.lostRace();
    }
    state.heldUpBy(attempts.refusal ?? (attempts.retries > 1 ? STILL_LOSING : undefined));
    return undefined;
  }
}
