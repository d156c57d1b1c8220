import { asUsherError, quote, UsherError } from '../../protocol/errors.js';
import { wasLastChangedByUsher } from '../../ledger/authorship.js';
import { ledgerHolding, recordOf } from '../../ledger/grants.js';
import { hashKey } from '../../ledger/hash.js';
import { deadlineOf, LAPSE_GRACE_MS } from '../../ledger/pending.js';
import { idOf } from '../../model/game-server.js';
import { formatRequirements, matchesLabels } from '../../model/labels.js';
import { SERVERS_AWAITED } from '../../protocol/call-options.js';
import { hasEnded, type Job, type StoredGrant } from '../choose/chooser.js';
import type { Core } from '../core.js';
import { keyOf } from '../keys/key-index.js';

/** Without a ledger, nothing announces the game's labels. */
const POLL_MS = 250;

type Parts = Pick<Core, 'inventory' | 'keyedCalls' | 'store'>;
type Fate = 'pending' | 'confirmed' | 'released' | 'lapsed' | 'ended';

function fateOf({ inventory, store }: Parts, { state }: Job, stored: StoredGrant): Fate {
  const { entry, hold, isRecorded } = stored;
  const { observed } = entry;
  const exists = inventory.get(idOf(observed)) === entry;
  if (!isRecorded) {
    if (!exists || hasEnded(stored)) return 'ended';
    return matchesLabels(state.call.options.confirmLabels ?? [], observed.labels) ? 'confirmed' : 'pending';
  }
  const record = recordOf(observed, hold);
  if (record && exists) return record.pending ? 'pending' : 'confirmed';
  const wasUndone =
    !record && (ledgerHolding(observed, hold) ?? (observed.state === 'Shutdown' && wasLastChangedByUsher(observed)));
  if (!wasUndone) return 'ended';
  const granted = recordOf(stored.server, hold);
  // The store's clock is known only to within a second.
  return granted && store.now() >= deadlineOf(granted) + LAPSE_GRACE_MS / 2 ? 'lapsed' : 'released';
}

/**
 * Serves a call with `usher-reply-when: confirmed`. Hands `answer` the first grant that is confirmed, or the one that is
 * still pending when the call ends.
 */
export async function awaitConfirmation(
  parts: Parts,
  job: Job,
  idempotencyKey: string,
  answer: (stored: StoredGrant) => void,
): Promise<void> {
  const { state, attempts, watch } = job;
  const labels = quote(formatRequirements(state.call.options.confirmLabels ?? []), 120);
  const setbacks: string[] = [];
  const aborted = (...more: string[]) =>
    new UsherError('ABORTED', `no game confirmed with the labels ${labels}: ${[...setbacks, ...more].join('; ')}`);
  const obtain = async () => {
    const obtained: StoredGrant[] = [];
    await parts.keyedCalls.serve(job, idempotencyKey, obtained.push.bind(obtained)).catch((thrown: unknown) => {
      // "No capacity" would invite the caller to try again, and to work through the fleet of a broken build.
      throw setbacks.length > 0 && asUsherError(thrown).code === 'NO_CAPACITY'
        ? aborted('no other server matches')
        : thrown;
    });
    return obtained[0];
  };

  const unfollow = watch.keys.follow(keyOf(state.namespace, hashKey(idempotencyKey)), state.wake);
  try {
    while (setbacks.length < SERVERS_AWAITED) {
      const stored = await obtain();
      if (!stored) return;
      const { name } = stored.server;
      state.heldUpBy(aborted(`${name} was still loading at the deadline`));
      state.enter('loading');
      let fate;
      while ((fate = fateOf(parts, job, stored)) === 'pending' && state.isLive()) {
        await state.pause(stored.isRecorded ? undefined : POLL_MS);
      }
      state.enter('waiting');
      if (fate === 'pending' || fate === 'confirmed') {
        answer({ ...stored, server: stored.entry.observed });
        return;
      }
      if (fate === 'released') throw aborted(`the grant on ${name} was released meanwhile`);
      setbacks.push(fate === 'lapsed' ? `the grant on ${name} lapsed` : `${name} left Allocated`);
      attempts.avoid(name);
      state.heldUpBy(aborted('the deadline passed'));
    }
    throw aborted();
  } finally {
    unfollow();
  }
}
