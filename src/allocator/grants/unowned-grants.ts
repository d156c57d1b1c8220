import { unavailable } from '../../protocol/errors.js';
import { hashKey } from '../../ledger/hash.js';
import { holdersWithId, isMarkedFirst } from '../../ledger/holders.js';
import { needsCorrecting } from '../../ledger/interpret.js';
import type { GameServer } from '../../model/game-server.js';
import type { WithdrawalOutcome } from '../allocator.js';
import type { Entry } from '../inventory/listing.js';
import { holdOn, keyOf, type WatchedGrant } from '../keys/key-index.js';
import type { ServerWatch } from '../watch/server-watch.js';
import type { Writes } from '../write/writes.js';
import type { GiveBacks } from './give-backs.js';

/** How long a duplicate's owner has to give it back, before others do it in case that owner died. */
const OWNER_GOES_FIRST_MS = 2000;
const TRIES_AT_CORRECTING = 3;

/** Looks after keyed grants that any replica may have made, knowing only what their ledgers say. */
export class UnownedGrants {
  private readonly corrections = new WeakMap<Entry, { readonly basis: string; readonly tries: number }>();

  constructor(
    private readonly giveBacks: GiveBacks,
    private readonly writes: Writes,
    private readonly random: () => number,
  ) {}

  grantsOf({ keys }: ServerWatch, namespace: string, idempotencyKey: string): readonly WatchedGrant[] {
    return keys.grantsOf(keyOf(namespace, hashKey(idempotencyKey)));
  }

  giveBackDuplicate({ keys }: ServerWatch, duplicate: WatchedGrant): void {
    if (isMarkedFirst(duplicate.record)) return;
    const [owner = ''] = duplicate.record.holders;
    const isDue = () => keys.grantsOf(duplicate.key).includes(duplicate) && duplicate.record.holders.includes(owner);
    const delayMs = OWNER_GOES_FIRST_MS * (1 + this.random());
    void this.giveBacks.start(duplicate.serverId, holdOn(duplicate, owner), { delayMs, isDue });
  }

  /** Lets go of every hold that one call has on the key's grants. Rejects if that could not be stored. */
  async withdraw(
    watch: ServerWatch,
    namespace: string,
    idempotencyKey: string,
    callId: string,
  ): Promise<WithdrawalOutcome> {
    const { epoch } = watch;
    const letGo = async (grant: WatchedGrant) => {
      const timing = { isDue: () => watch.epoch === epoch };
      const holds = holdersWithId(grant.record, callId).map((holder) => holdOn(grant, holder));
      const results = await Promise.all(holds.map((hold) => this.giveBacks.start(grant.serverId, hold, timing)));
      const failure = results.find(({ outcome }) => outcome === 'failed');
      if (failure) throw unavailable(`${grant.serverId} could not be given back: ${failure.cause ?? ''}`);
      return results.some(({ outcome }) => outcome !== 'left');
    };
    const undone = await Promise.all(this.grantsOf(watch, namespace, idempotencyKey).map(letGo));
    return undone.length === 0 ? 'NOT_FOUND' : undone.some(Boolean) ? 'GIVEN_BACK' : 'REFUSED';
  }

  /** Stores what other writers' changes mean for the ledger, for replicas that did not see them. */
  correctLedger(entry: Entry, server: GameServer, stored: GameServer): void {
    if (!needsCorrecting(server, stored.ledger)) return;
    // A webhook may put the old ledger back each time.
    const basis = [server.ledger?.serial, server.ledger?.keyed.length].join();
    const earlier = this.corrections.get(entry);
    const tries = earlier?.basis === basis ? earlier.tries + 1 : 1;
    this.corrections.set(entry, { basis, tries });
    if (tries <= TRIES_AT_CORRECTING)
      void this.writes.submit(entry, { urgency: 'tidies', apply: (same) => ({ server: same }) });
  }
}
